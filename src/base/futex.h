/* futex.h: sleeping until a word changes. Both calls leave errno alone. */
#pragma once

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* It returns at once unless the word is `seen`. UINT64_MAX is no limit. */
static inline void
futex_wait(atomic_uint *word, unsigned seen, uint64_t limit_ms)
{
	struct timespec limit = {(time_t)(limit_ms / 1000),
				 (long)(limit_ms % 1000 * 1000000)};
	int saved_errno = errno;
	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen,
		limit_ms == UINT64_MAX ? NULL : &limit, NULL, 0);
	errno = saved_errno;
}

/* Wakes up to that many threads of this process. */
static inline void
futex_wake(atomic_uint *word, int count)
{
	int saved_errno = errno;
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
	errno = saved_errno;
}
