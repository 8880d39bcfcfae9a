#include "base/lock.h"

#include <time.h>

#include "base/clock.h"
#include "base/futex.h"

/* Most holds last under a microsecond, which is not worth a sleep. */
#define SPIN_ROUNDS 8

/* A waiter may have to wait for a processor first. */
#define GIVE_WAY_LIMIT_MS 100

#ifndef NDEBUG
static _Thread_local int held_counts[LOCK_RANK_COUNT]
	__attribute__((tls_model("initial-exec")));

bool
lock_holds_from(enum lock_rank rank)
{
	while (rank < LOCK_RANK_COUNT && held_counts[rank] == 0)
		rank++;
	return rank < LOCK_RANK_COUNT;
}

void
lock_track(enum lock_rank rank, int change)
{
	held_counts[rank] += change;
	assert(held_counts[rank] >= 0);
}
#endif

bool
mutex_lock_within(struct mutex *mutex, uint64_t limit_ms)
{
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	uint64_t ns = (uint64_t)deadline.tv_nsec + limit_ms * 1000000;
	deadline.tv_sec += (time_t)(ns / 1000000000);
	deadline.tv_nsec = (long)(ns % 1000000000);
	bool is_taken = pthread_mutex_trylock(&mutex->raw) == 0 ||
			pthread_mutex_timedlock(&mutex->raw, &deadline) == 0;
	lock_track(mutex->rank, is_taken);
	return is_taken;
}

static void
relax(int round)
{
	for (int i = 0; i < 1 << round; i++) {
#if defined(__x86_64__)
		__builtin_ia32_pause();
#else
		__asm__ volatile("isb");
#endif
	}
}

static bool
spin(struct lock *lock)
{
	for (int round = 0; round < SPIN_ROUNDS; round++) {
		if (atomic_load_explicit(&lock->state, memory_order_relaxed) ==
			    LOCK_OPEN &&
		    lock_try(lock))
			return true;
		relax(round);
	}
	return false;
}

/* Others may be asleep too, so it takes the lock as contended. */
static bool
sleep_until_taken(struct lock *lock, uint64_t limit_ms)
{
	uint64_t began_ms = clock_now_ms();
	while (atomic_exchange(&lock->state, LOCK_CONTENDED) != LOCK_OPEN) {
		uint64_t waited_ms = clock_now_ms() - began_ms;
		if (waited_ms >= limit_ms)
			return false;
		futex_wait(&lock->state, LOCK_CONTENDED,
			   limit_ms == UINT64_MAX ? limit_ms
						  : limit_ms - waited_ms);
	}
	return true;
}

bool
lock_wait(struct lock *lock, uint64_t limit_ms)
{
	lock->waiter_count++;
	bool is_taken = spin(lock) || sleep_until_taken(lock, limit_ms);
	lock->waiter_count--;
	lock_track(LOCK_POOL, is_taken);
	return is_taken;
}

void
lock_wake(struct lock *lock)
{
	futex_wake(&lock->state, 1);
}

void
lock_give_way(struct lock *lock)
{
	struct backoff backoff = {.limit_ms = GIVE_WAY_LIMIT_MS};
	while (lock->waiter_count > 0 && lock->state == LOCK_OPEN &&
	       backoff_sleep(&backoff))
		;
}

bool
spin_wait(struct spin_lock *lock, uint64_t limit_ms)
{
	struct backoff backoff = {.limit_ms = limit_ms};
	do {
		for (int i = 0; i < 1 << SPIN_ROUNDS; i++) {
			if (!atomic_load_explicit(&lock->is_held,
						  memory_order_relaxed) &&
			    spin_try(lock))
				return true;
			relax(0);
		}
	} while (limit_ms > 0 && backoff_sleep(&backoff));
	return false;
}
