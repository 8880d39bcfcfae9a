#include "base/lock.h"

#include <time.h>

#include "base/clock.h"

/* Most holds last under a microsecond; the rest map memory. */
#define SPIN_ROUNDS 10
#define POLL_US 20

/* A waiter may have to wait for a processor first. */
#define GIVE_WAY_POLLS 5000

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
try_take(struct lock *lock)
{
	return !atomic_load_explicit(&lock->is_held, memory_order_relaxed) &&
	       !atomic_exchange_explicit(&lock->is_held, true,
					 memory_order_acquire);
}

bool
lock_wait(struct lock *lock, uint64_t limit_ms)
{
	lock->waiter_count++;
	bool is_taken = try_take(lock);
	for (int round = 0; round < SPIN_ROUNDS && !is_taken; round++) {
		relax(round);
		is_taken = try_take(lock);
	}
	for (uint64_t began_ms = is_taken ? 0 : clock_now_ms();
	     !is_taken && clock_now_ms() - began_ms < limit_ms;) {
		clock_sleep_us(POLL_US);
		is_taken = try_take(lock);
	}
	lock->waiter_count--;
	lock_track(LOCK_POOL, is_taken);
	return is_taken;
}

void
lock_give_way(struct lock *lock)
{
	for (int i = 0;
	     i < GIVE_WAY_POLLS && lock->waiter_count > 0 && !lock->is_held;
	     i++)
		clock_sleep_us(POLL_US);
}
