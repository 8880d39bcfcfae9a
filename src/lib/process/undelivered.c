#include "process/undelivered.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define WAIT_LIMIT_MS 1000

/* More processor time than the kernel takes to start a handler. */
#define DELIVERY_US 100

/* The fields of /proc/PID/task/TID/stat. */
#define STATE_FIELD 3
#define BLOCKED_FIELD 32

/* The kernel's number for the clock of a thread's processor time. */
#define THREAD_CLOCK(thread) ((clockid_t)(~(unsigned)(thread) << 3 | 6))

struct progress {
	bool is_active; /* It has not ended, and waits for no event. */
	bool blocks_sigterm;
	uint64_t used_us;
};

static bool
field_is(const char *status, const char *name, bool has_sigterm)
{
	const char *field = strstr(status, name);
	return field &&
	       (strtoull(field + strlen(name), NULL, 16) >> (SIGTERM - 1) &
		1) == has_sigterm;
}

bool
undelivered_has_sigterm(void)
{
	sigset_t pending;
	if (sigpending(&pending) != 0 || !sigismember(&pending, SIGTERM))
		return false;
	int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return false;
	char status[16384] = "";
	ssize_t length = read(file, status, sizeof(status) - 1);
	close(file);
	/* sigwait() unblocks the signal too, but its thread's state is not D.
	 */
	return length > 0 && strstr(status, "\nState:\tD") &&
	       field_is(status, "\nShdPnd:", true) &&
	       field_is(status, "\nSigBlk:", false);
}

static struct progress
read_progress(int folder, pid_t thread)
{
	/* The time comes first, so that the mask is no older than it. */
	struct timespec used;
	if (clock_gettime(THREAD_CLOCK(thread), &used) != 0)
		return (struct progress){0};
	char text[1024] = "";
	int file =
		(int)syscall(SYS_openat, folder, "stat", O_RDONLY | O_CLOEXEC);
	syscall(SYS_read, file, text, sizeof(text) - 1);
	syscall(SYS_close, file);
	/* The second field is a name, which may hold spaces. */
	const char *name_end = strrchr(text, ')');
	const char *field = name_end ? name_end + 1 : NULL;
	for (int i = STATE_FIELD; field && i < BLOCKED_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return (struct progress){0};
	return (struct progress){
		.is_active = name_end[2] == 'R' || name_end[2] == 'D',
		.blocks_sigterm =
			strtoull(field, NULL, 10) >> (SIGTERM - 1) & 1,
		.used_us = (uint64_t)used.tv_sec * 1000000 +
			   (uint64_t)used.tv_nsec / 1000,
	};
}

/* The kernel blocks the signal once it has set up the handler's frame. */
static void
wait_for_thread(int threads, const char *name, struct backoff *backoff)
{
	pid_t thread = (pid_t)strtol(name, NULL, 10);
	if (thread == 0 || thread == syscall(SYS_gettid))
		return;
	int folder =
		(int)syscall(SYS_openat, threads, name, O_PATH | O_CLOEXEC);
	struct progress now = read_progress(folder, thread);
	uint64_t delivered_us = now.used_us + DELIVERY_US;
	while (now.is_active &&
	       (now.blocks_sigterm || now.used_us < delivered_us) &&
	       backoff_sleep(backoff))
		now = read_progress(folder, thread);
	syscall(SYS_close, folder);
}

void
undelivered_wait_for_threads(void)
{
	struct backoff backoff = {.limit_ms = WAIT_LIMIT_MS};
	int threads = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/task",
				   O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char rows[512];
	for (long length; (length = syscall(SYS_getdents64, threads, rows,
					    sizeof(rows))) > 0;) {
		for (long at = 0; at < length;) {
			const struct dirent64 *row = (void *)(rows + at);
			wait_for_thread(threads, row->d_name, &backoff);
			at += row->d_reclen;
		}
	}
	syscall(SYS_close, threads);
}
