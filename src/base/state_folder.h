/* state_folder.h: where state files, ledgers and the doctor's verdicts live. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * Makes the folder if need be, and puts its path in `path`. With an empty or
 * NULL setting it is this user's private one. Returns 0 or an errno value.
 */
int state_folder_open(const char *setting, char path[PATH_MAX]);

/*
 * The file by which the doctor says that views failed their checks on one card
 * and driver. Only its presence counts. False if the path is too long.
 */
bool state_folder_no_views_path(const char *folder, const char *uuid,
				int driver_version, char path[PATH_MAX]);

/* Passing the process's limit on file sizes would raise a fatal signal. */
bool state_folder_may_write(size_t size_bytes);
