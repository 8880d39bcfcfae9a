#include "base/fork_gate.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

/* Whoever is inside may be waiting for a lock that the forking thread holds. */
#define FORK_WAIT_LIMIT_MS 2000
#define POLL_US 50

/* Each side raises its own count and then reads the other's. */
static atomic_uint inside_count;
static atomic_uint fork_count;

/* A forking thread counts as inside, for the sake of other fork handlers. */
static _Thread_local unsigned depth __attribute__((tls_model("initial-exec")));

static void
before_fork(void)
{
	unsigned own_count = depth++ > 0;
	fork_count++;
	uint64_t deadline_ms = clock_now_ms() + FORK_WAIT_LIMIT_MS;
	while (inside_count > own_count && clock_now_ms() < deadline_ms)
		clock_sleep_us(POLL_US);
}

static void
after_fork_in_parent(void)
{
	depth--;
	fork_count--;
}

static void
after_fork_in_child(void)
{
	inside_count = --depth > 0;
	fork_count = 0;
}

static void
watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void
fork_gate_enter(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (depth++ > 0)
		return;
	pthread_once(&once, watch_forks);

	/* Bounded: the caller may hold a lock that a fork handler wants. */
	uint64_t deadline_ms = 0;
	for (inside_count++; fork_count > 0; inside_count++) {
		if (!deadline_ms)
			deadline_ms = clock_now_ms() + 2 * FORK_WAIT_LIMIT_MS;
		else if (clock_now_ms() >= deadline_ms)
			return;
		inside_count--;
		clock_sleep_us(POLL_US);
	}
}

void
fork_gate_leave(void)
{
	if (--depth == 0)
		inside_count--;
}
