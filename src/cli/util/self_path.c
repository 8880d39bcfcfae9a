#include "cli/util/self_path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/util/cli.h"

char *
self_path(void)
{
	char *path = realpath("/proc/self/exe", NULL);
	if (!path)
		cli_say("cannot find the command's own file through /proc/self/exe: %s",
			strerror(errno));
	return path;
}
