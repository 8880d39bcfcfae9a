/* output.h: writes to a file or to stderr without ever harming the job. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct output {
	char path[PATH_MAX];
	atomic_int descriptor;
	dev_t device;
	ino_t inode;
};

/* Opens `output->path` to append. Returns 0 or an errno value. */
int output_open(struct output *output);

/* As above, but gives EEXIST if the file has content or another writer. */
int output_open_alone(struct output *output);

/* These return 0 or an errno value, and leave errno alone. */
int output_write(struct output *output, const char *text, size_t length);
int output_write_stderr(const char *text, size_t length);

/* Moves a new descriptor above 2: a job may write to a stream that it closed.
 */
int output_avoid_standard(int file);
