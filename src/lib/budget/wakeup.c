#include "budget/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/state_folder.h"
#include "base/state_layout.h"
#include "budget/file_thread.h"

/* A word that stays 0. Only the kernel reads it, so it cannot fault us. */
static void *_Atomic word;

/* These are the file thread's. The bell stays open, so its number is unique. */
static char path[PATH_MAX + 16];
static struct own_file bell;

void
wakeup_follow(void)
{
	struct own_file file;
	if (!*path || (own_file_check(&bell) && own_file_is_at(&bell, path)) ||
	    !state_folder_may_write(sizeof(uint32_t)) ||
	    own_file_open(&file, path, O_RDWR | O_CREAT) != 0)
		return;
	void *mapping =
		own_file_write(&file, &(uint32_t){0}, 4, 0) == 4
			? own_file_map(&file, word, PROT_READ | PROT_WRITE)
			: MAP_FAILED;
	own_file_close(mapping == MAP_FAILED ? &file : &bell);
	if (mapping != MAP_FAILED) {
		word = mapping;
		bell = file;
	}
}

static void
open_bell(void *folder)
{
	snprintf(path, sizeof(path), "%s/" STATE_BELL_NAME,
		 (const char *)folder);
	wakeup_follow();
}

void
wakeup_open(const char *folder)
{
	file_thread_run(open_bell, (void *)folder);
}

void
wakeup_all(void)
{
	void *futex = word;
	if (futex)
		syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void
wakeup_wait_ms(uint64_t duration_ms)
{
	struct timespec duration = {(time_t)(duration_ms / 1000),
				    (long)(duration_ms % 1000) * 1000000};
	void *futex = word;
	if (!futex || (syscall(SYS_futex, futex, FUTEX_WAIT, 0, &duration, NULL,
			       0) != 0 &&
		       errno != ETIMEDOUT))
		clock_sleep_us(1000 * duration_ms);
}
