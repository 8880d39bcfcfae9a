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
 * The file by which the doctor gives one of these verdicts on one card and
 * driver. Only its presence counts. False if the path is too long.
 */
#define VERDICT_NO_VIEWS "no-views"
#define VERDICT_NO_SPILL "no-spill"
#define VERDICT_SPILL_WORKS "spill-works"
bool state_folder_verdict_path(const char *folder, const char *uuid,
			       int driver_version, const char *verdict,
			       char path[PATH_MAX]);

/* Passing the process's limit on file sizes would raise a fatal signal. */
bool state_folder_may_write(size_t size_bytes);
