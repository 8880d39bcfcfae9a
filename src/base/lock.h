/*
 * lock.h: a lock for a path that is taken millions of times and rarely fought
 * over. Unlocking is a plain store, where a mutex needs a second atomic
 * exchange to find its sleepers. The price is that a waiter polls.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A zeroed lock is open. */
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
	if (atomic_exchange_explicit(&lock->is_held, true,
				     memory_order_acquire))
		lock_wait(lock, UINT64_MAX);
}

static inline void
lock_drop(struct lock *lock)
{
	atomic_store_explicit(&lock->is_held, false, memory_order_release);
}
