/* libraries.h: finds our libraries, in a build folder or an installation. */
#pragma once

#include <stdbool.h>

#include "cli/util/cli.h"

#define POOL_LIBRARY "libvrampool.so"

/* The loader splits or expands its lists at these, and has no way to quote. */
#define LOADER_SPECIALS " :;$"

struct libraries {
	char *folder;          /* Owned. Holds POOL_LIBRARY. */
	const char *simulator; /* Its folder, relative to that one. */
};

/* Fails with a message if what is needed is not there. */
enum cli_status libraries_find(struct libraries *libraries, bool needs_pool,
			       bool needs_simulator);

/* The path of a library of the simulator, which the caller frees. */
char *libraries_simulator_path(const struct libraries *libraries,
			       const char *name);
