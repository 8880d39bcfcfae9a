#include "base/lock.h"

#include "base/clock.h"

/* Most holds last under a microsecond; the rest map memory. */
#define SPIN_ROUNDS 10
#define NAP_US 20

/* A waiter may have to wait for a processor first. */
#define GIVE_WAY_NAPS 5000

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
		clock_sleep_us(NAP_US);
		is_taken = try_take(lock);
	}
	lock->waiter_count--;
	return is_taken;
}

void
lock_give_way(struct lock *lock)
{
	for (int i = 0;
	     i < GIVE_WAY_NAPS && lock->waiter_count > 0 && !lock->is_held; i++)
		clock_sleep_us(NAP_US);
}
