#include "budget/file_thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/futex.h"
#include "common/thread.h"

/* Headers before Linux 5.9 lack these. */
#define CLOSE_RANGE_CALL 436
#define CLOSE_RANGE_UNSHARES 2

#define OWN_DESCRIPTORS "/proc/thread-self/fd"

/* In the job's table, its own files rarely reach this. */
#define HIGH_DESCRIPTOR 512

/* It is the innermost lock, and lets one caller at a time set the task. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static bool has_tried;
static pid_t thread_pid; /* 0 if the thread could not start. */
static void (*next_task)(void *argument);
static void *next_argument;
static atomic_uint has_task;

static _Thread_local bool has_own_table
	__attribute__((tls_model("initial-exec")));

static void
await_task_state(unsigned wanted)
{
	while (has_task != wanted)
		futex_wait(&has_task, !wanted, UINT64_MAX);
}

static void
set_task_state(unsigned state)
{
	has_task = state;
	futex_wake(&has_task, 1);
}

/* Copies of the job's descriptors would keep its pipes from ending. */
static void
close_copies(void)
{
	syscall(SYS_close, 0); /* The table may be full. */
	int folder = (int)syscall(SYS_openat, AT_FDCWD, OWN_DESCRIPTORS,
				  O_RDONLY | O_DIRECTORY);
	_Alignas(struct dirent64) char rows[4096];
	for (long length; (length = syscall(SYS_getdents64, folder, rows,
					    sizeof(rows))) > 0;) {
		for (long at = 0; at < length;) {
			const struct dirent64 *row = (void *)(rows + at);
			long copy = strtol(row->d_name, NULL, 10);
			if (row->d_name[0] != '.' && copy != folder)
				syscall(SYS_close, copy);
			at += row->d_reclen;
		}
	}
	syscall(SYS_close, folder);
}

static bool
take_own_table(void)
{
	if (syscall(CLOSE_RANGE_CALL, 0, ~0U, CLOSE_RANGE_UNSHARES) == 0)
		return true;
	if (access(OWN_DESCRIPTORS, R_OK) != 0 || unshare(CLONE_FILES) != 0)
		return false;
	close_copies();
	return true;
}

static void *
serve(void *unused)
{
	(void)unused;
	prctl(PR_SET_NAME, "vrampool-ledger");
	has_own_table = take_own_table();
	for (;;) {
		await_task_state(true);
		next_task(next_argument);
		set_task_state(false);
	}
	return NULL;
}

void
file_thread_run(void (*task)(void *argument), void *argument)
{
	int saved_errno = errno;
	pthread_mutex_lock(&turn);
	if (!has_tried && thread_spawn(serve) == 0)
		thread_pid = getpid();
	has_tried = true;
	if (thread_pid == getpid()) {
		next_task = task;
		next_argument = argument;
		set_task_state(true);
		await_task_state(false);
	} else {
		task(argument);
	}
	pthread_mutex_unlock(&turn);
	errno = saved_errno;
}

/*
 * The calls from here on bypass libc. Whatever wraps its functions would take
 * our numbers for the job's.
 */
static bool
is_same(const struct own_file *file, const struct stat *status)
{
	return status->st_dev == file->device && status->st_ino == file->inode;
}

bool
own_file_check(struct own_file *file)
{
	struct stat status;
	if (file->is_open && !has_own_table)
		file->is_open =
			syscall(SYS_fstat, file->descriptor, &status) == 0 &&
			is_same(file, &status);
	return file->is_open;
}

bool
own_file_is_at(const struct own_file *file, const char *path)
{
	struct stat status;
	return file->is_open && lstat(path, &status) == 0 &&
	       is_same(file, &status);
}

void
own_file_close(struct own_file *file)
{
	if (own_file_check(file))
		syscall(SYS_close, file->descriptor);
	file->is_open = false;
}

static void
move_high(struct own_file *file)
{
	struct own_file high = *file;
	high.descriptor =
		fcntl(file->descriptor, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
	if (high.descriptor < 0)
		return;
	own_file_close(file);
	*file = high;
}

int
own_file_open(struct own_file *file, const char *path, int flags)
{
	*file = (struct own_file){0};
	int descriptor = (int)syscall(
		SYS_openat, AT_FDCWD, path,
		flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0666);
	if (descriptor < 0)
		return errno;
	/* In the job's table, the number may be the job's already. */
	struct stat status = {0};
	if (has_own_table)
		syscall(SYS_fstat, descriptor, &status);
	else
		lstat(path, &status);
	*file = (struct own_file){true, descriptor, status.st_dev,
				  status.st_ino};
	if (!S_ISREG(status.st_mode) && !(flags & O_DIRECTORY)) {
		own_file_close(file);
		return EINVAL;
	}
	if (!has_own_table && own_file_check(file))
		move_high(file);
	return own_file_check(file) ? 0 : EBADF;
}

ssize_t
own_file_read(const struct own_file *file, void *bytes, size_t size,
	      off_t offset)
{
	return syscall(SYS_pread64, file->descriptor, bytes, size, offset);
}

ssize_t
own_file_write(const struct own_file *file, const void *bytes, size_t size,
	       off_t offset)
{
	return syscall(SYS_pwrite64, file->descriptor, bytes, size, offset);
}

void *
own_file_map(const struct own_file *file, void *replaced, int protection)
{
	return (void *)syscall(SYS_mmap, replaced, 1L, (long)protection,
			       (long)(MAP_SHARED | (replaced ? MAP_FIXED : 0)),
			       (long)file->descriptor, 0L);
}
