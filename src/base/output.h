/*
 * output.h: writes to a path or to stderr. It never writes to a file of the
 * job's, raises a signal, or waits for a reader unless it is asked to.
 *
 * Results are 0 or an errno value. EAGAIN means that a reader is behind.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A reader that takes nothing for this long has stalled. */
#define OUTPUT_STALL_MS 250

/* It starts zeroed but for the first two. One thread uses it at a time. */
struct output {
	char path[PATH_MAX];
	/*
	 * The file is this process's alone, and each line is a record. If the
	 * path is taken, it is changed to a free one beside it.
	 */
	bool is_exclusive;
	/* It has none of what was written before. The owner clears this. */
	bool is_new;

	bool is_open;
	bool was_opened;
	bool is_alias; /* The path names a descriptor, as /dev/fd/5 does. */
	int descriptor;
	mode_t mode;
	dev_t device;
	ino_t inode;
	off_t end_bytes;
};

/*
 * Call before each write. Opens the path, with any missing folders, unless the
 * descriptor is still ours and the path still names its file.
 */
int output_prepare(struct output *output);

/*
 * Writes from `text + *done_bytes` on, and advances that. After a failure, a
 * regular file still ends with a whole record. NULL is stderr.
 */
int output_write(struct output *output, const char *text, size_t length,
		 size_t *done_bytes);

/* After EAGAIN: waits until there is room, or that long. NULL is stderr. */
void output_wait(const struct output *output, int limit_ms);

/* Gives up if the reader stalls. It leaves errno alone. */
int output_write_stderr(const char *text, size_t length);

/* Moves a new descriptor above 2: a job may write to a stream that it closed.
 */
int output_avoid_standard(int file);
