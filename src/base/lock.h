/* lock.h: the two kinds of lock, and the order in which they are taken. */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * A thread takes only a lock of a later rank than all that it holds. It waits
 * for the device only if it holds none from LOCK_TABLE on. Debug builds assert
 * both.
 */
enum lock_rank {
	LOCK_BACKGROUND,
	LOCK_PRIMARY, /* The life of primary contexts. */
	LOCK_TABLE, /* A module's state, where it is held across calls down. */
	LOCK_POOL,
	LOCK_LEAF,
	LOCK_RANK_COUNT,
};

#ifdef NDEBUG
#define lock_holds_from(rank) false
#define lock_track(rank, change) ((void)0)
#else
/* Whether this thread holds a lock of that rank or a later one. */
bool lock_holds_from(enum lock_rank rank);
void lock_track(enum lock_rank rank, int change);
#endif

struct mutex {
	pthread_mutex_t raw;
	enum lock_rank rank;
};

/* clang-format off */
#define MUTEX(rank) {PTHREAD_MUTEX_INITIALIZER, rank}
/* clang-format on */

static inline void
mutex_lock(struct mutex *mutex)
{
	assert(!lock_holds_from(mutex->rank));
	pthread_mutex_lock(&mutex->raw);
	lock_track(mutex->rank, 1);
}

static inline void
mutex_unlock(struct mutex *mutex)
{
	lock_track(mutex->rank, -1);
	pthread_mutex_unlock(&mutex->raw);
}

/* For exit paths, where the holder may never run again. Any order will do. */
bool mutex_lock_within(struct mutex *mutex, uint64_t limit_ms);

/*
 * The pool's lock, which is taken millions of times and rarely contended.
 * Unlocking is a plain store, where a mutex needs a second atomic exchange to
 * find its sleepers. The price is that a waiter polls. A zeroed one is open.
 */
struct lock {
	atomic_bool is_held;
	atomic_uint waiter_count;
};

/* Gives up after `limit_ms`, unless that is UINT64_MAX. */
bool lock_wait(struct lock *lock, uint64_t limit_ms);

/* For one that has just let go: returns when a waiter, if any, has got in. */
void lock_give_way(struct lock *lock);

static inline void
lock_take(struct lock *lock)
{
	assert(!lock_holds_from(LOCK_POOL));
	if (atomic_exchange_explicit(&lock->is_held, true,
				     memory_order_acquire))
		lock_wait(lock, UINT64_MAX);
	else
		lock_track(LOCK_POOL, 1);
}

static inline void
lock_drop(struct lock *lock)
{
	lock_track(LOCK_POOL, -1);
	atomic_store_explicit(&lock->is_held, false, memory_order_release);
}
