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

/* A word that stays 0. Only the kernel reads it, so it cannot fault us. */
static void *_Atomic word;

void
wakeup_open(const char *folder)
{
	if (!state_folder_may_write(sizeof(uint32_t)))
		return;
	char path[PATH_MAX + 16];
	snprintf(path, sizeof(path), "%s/bell", folder);
	int descriptor = open(
		path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
		0666);
	if (descriptor < 0)
		return;
	void *mapping = pwrite(descriptor, &(uint32_t){0}, 4, 0) == 4
				? mmap(NULL, 4, PROT_READ | PROT_WRITE,
				       MAP_SHARED, descriptor, 0)
				: MAP_FAILED;
	close(descriptor);
	if (mapping != MAP_FAILED)
		word = mapping;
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
