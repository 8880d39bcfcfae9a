/* sources.h: reads the files and folders that the user names. */
#pragma once

#include "cli/logs/history.h"
#include "cli/util/cli.h"

/*
 * `paths` ends with NULL, and "-" is standard input. A process whose log just
 * stops is completed from the state folder.
 */
enum cli_status sources_read(struct history *history, const char *const *paths);
