/*
 * file_thread.h: the thread that uses the files which neighbours share.
 *
 * It has a table of descriptors to itself, so the job cannot close, reuse or
 * exhaust them, and no child inherits them. Where the kernel refuses that, the
 * descriptors get high numbers and are checked before each use.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

/*
 * Returns once the thread has run `task`, which may take no lock and log
 * nothing. Tasks run one at a time, and leave the caller's errno alone.
 */
void file_thread_run(void (*task)(void *argument), void *argument);

/* It starts zeroed. No call on it is a cancellation point. */
struct own_file {
	bool is_open;
	int descriptor;
	dev_t device;
	ino_t inode;
};

/*
 * Opens a regular file, or with O_DIRECTORY a folder, and never waits for
 * another process. Returns 0 or an errno value.
 */
int own_file_open(struct own_file *file, const char *path, int flags);
void own_file_close(struct own_file *file);

/* False if it is closed. One that the job has closed is forgotten. */
bool own_file_check(struct own_file *file);

/* Whether `path` still names it. */
bool own_file_is_at(const struct own_file *file, const char *path);

/* These answer as pread(), pwrite() and a shared mmap() do. */
ssize_t own_file_read(const struct own_file *file, void *bytes, size_t size,
		      off_t offset);
ssize_t own_file_write(const struct own_file *file, const void *bytes,
		       size_t size, off_t offset);
void *own_file_map(const struct own_file *file, void *replaced, int protection);
