/* atomic_file.h: writes a file so that a reader sees all of it or none. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct atomic_file {
	FILE *stream;
	const char *path;
	char *temporary; /* Owned. NULL when the path is written in place. */
};

/* Both print a message if they fail. After a successful open, close. */
bool atomic_file_open(struct atomic_file *file, const char *path);
bool atomic_file_close(struct atomic_file *file);
