#include "base/state_folder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"

static int
open_private(const char *parent, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/vrampool-%u", parent, (unsigned)geteuid());
	struct stat status;
	if ((mkdir(path, 0700) != 0 && errno != EEXIST) ||
	    lstat(path, &status) != 0)
		return errno;
	/* Anyone can take a name in these folders first. */
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
	    (status.st_mode & 077) != 0)
		return EACCES;
	return 0;
}

int
state_folder_open(const char *setting, char path[PATH_MAX])
{
	/* Memory first: a mapped file on a disk can stall its writer. */
	if (!setting || !*setting)
		return open_private("/dev/shm", path) == 0
			       ? 0
			       : open_private("/tmp", path);

	char wanted[PATH_MAX];
	snprintf(wanted, sizeof(wanted), "%s", setting);
	path_make_parents(wanted);
	mkdir(wanted, 0700);
	struct stat status;
	if (!realpath(wanted, path) || stat(path, &status) != 0)
		return errno;
	return S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
}

bool
state_folder_verdict_path(const char *folder, const char *uuid,
			  int driver_version, const char *verdict,
			  char path[PATH_MAX])
{
	return snprintf(path, PATH_MAX, "%s/%s-%d.%s", folder, uuid,
			driver_version, verdict) < PATH_MAX;
}

bool
state_folder_may_write(size_t size_bytes)
{
	struct rlimit limit;
	return getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
	       limit.rlim_cur >= size_bytes;
}
