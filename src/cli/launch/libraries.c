#include "cli/launch/libraries.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/installed_libraries.h"
#include "cli/util/self_path.h"

#define BUILT_SIMULATOR "src/simgpu"
#define INSTALLED_SIMULATOR "vrampool"

static bool
has_file(const char *folder, const char *name)
{
	char *path = cli_format("%s/%s", folder, name);
	bool found = access(path, R_OK) == 0;
	free(path);
	return found;
}

/* Where an installation would have put the pool, if it is there; or NULL. */
static char *
installed_folder(const char *own_folder)
{
	char *wanted =
		cli_format("%s/" INSTALLED_LIBRARIES,
			   *INSTALLED_LIBRARIES == '/' ? "" : own_folder);
	char *folder =
		has_file(wanted, POOL_LIBRARY) ? realpath(wanted, NULL) : NULL;
	free(wanted);
	return folder;
}

char *
libraries_simulator_path(const struct libraries *libraries, const char *name)
{
	return cli_format("%s/%s/%s", libraries->folder, libraries->simulator,
			  name);
}

/* Takes `path` over. */
static bool
require(char *path)
{
	bool found = access(path, R_OK) == 0;
	if (!found)
		cli_say("cannot read %s; the command needs the libraries that were built or installed with it, so link to it instead of copying it",
			path);
	free(path);
	return found;
}

enum cli_status
libraries_find(struct libraries *libraries, bool needs_pool,
	       bool needs_simulator)
{
	char *own_folder = self_path();
	if (!own_folder)
		return CLI_SYSTEM;
	*strrchr(own_folder, '/') = '\0';

	char *installed = has_file(own_folder, POOL_LIBRARY)
				  ? NULL
				  : installed_folder(own_folder);
	*libraries = (struct libraries){own_folder, BUILT_SIMULATOR};
	if (installed) {
		free(own_folder);
		*libraries = (struct libraries){installed, INSTALLED_SIMULATOR};
	}
	if ((!needs_pool ||
	     require(cli_format("%s/" POOL_LIBRARY, libraries->folder))) &&
	    (!needs_simulator ||
	     require(libraries_simulator_path(libraries, "libcuda.so.1"))))
		return CLI_OK;
	free(libraries->folder);
	libraries->folder = NULL;
	return CLI_UNAVAILABLE;
}
