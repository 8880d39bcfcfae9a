/* state_folder.h: where state files and group ledgers live. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * Makes the folder if need be, and puts its path in `path`. With an empty or
 * NULL setting it is this user's private one. Returns 0 or an errno value.
 */
int state_folder_open(const char *setting, char path[PATH_MAX]);

/* Passing the process's limit on file sizes would raise a fatal signal. */
bool state_folder_may_write(size_t size_bytes);
