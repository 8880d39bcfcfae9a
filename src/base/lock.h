/* lock.h: the kinds of lock, and the order in which they are taken. */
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
 * The pool's lock, which is taken millions of times and rarely contended, so
 * that case is inline. A waiter sleeps. A zeroed one is open.
 */
enum lock_state {
	LOCK_OPEN,
	LOCK_HELD,
	LOCK_CONTENDED, /* It is held, and some waiter may be asleep. */
};

struct lock {
	atomic_uint state; /* enum lock_state */
	atomic_uint waiter_count;
};

/* Gives up after `limit_ms`, unless that is UINT64_MAX. */
bool lock_wait(struct lock *lock, uint64_t limit_ms);
void lock_wake(struct lock *lock);

/* For one that has just let go: returns when a waiter, if any, has got in. */
void lock_give_way(struct lock *lock);

static inline bool
lock_try(struct lock *lock)
{
	return atomic_compare_exchange_strong_explicit(
		&lock->state, &(unsigned){LOCK_OPEN}, LOCK_HELD,
		memory_order_acquire, memory_order_relaxed);
}

static inline void
lock_take(struct lock *lock)
{
	assert(!lock_holds_from(LOCK_POOL));
	if (lock_try(lock))
		lock_track(LOCK_POOL, 1);
	else
		lock_wait(lock, UINT64_MAX);
}

static inline void
lock_drop(struct lock *lock)
{
	lock_track(LOCK_POOL, -1);
	if (atomic_exchange_explicit(&lock->state, LOCK_OPEN,
				     memory_order_release) == LOCK_CONTENDED)
		lock_wake(lock);
}

/*
 * For holds of a few instructions, where a second atomic operation would show.
 * Nothing wakes a waiter. A zeroed one is open.
 */
struct spin_lock {
	atomic_bool is_held;
};

static inline bool
spin_try(struct spin_lock *lock)
{
	return !atomic_exchange_explicit(&lock->is_held, true,
					 memory_order_acquire);
}

/* Spins, and then looks between sleeps for up to `limit_ms`, which may be 0. */
bool spin_wait(struct spin_lock *lock, uint64_t limit_ms);

static inline void
spin_drop(struct spin_lock *lock)
{
	atomic_store_explicit(&lock->is_held, false, memory_order_release);
}
