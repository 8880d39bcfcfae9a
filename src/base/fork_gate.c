#include "base/fork_gate.h"

#include <pthread.h>

#include "base/gate.h"

/* Whoever is inside may be waiting for a lock that the forking thread holds. */
#define FORK_WAIT_LIMIT_MS 2000

static struct gate gate;

/* A forking thread counts as inside, for the sake of other fork handlers. */
static _Thread_local unsigned depth __attribute__((tls_model("initial-exec")));

static void
before_fork(void)
{
	gate.closer_count++;
	gate_drain(&gate, depth++ > 0, FORK_WAIT_LIMIT_MS);
}

static void
after_fork_in_parent(void)
{
	depth--;
	gate.closer_count--;
}

static void
after_fork_in_child(void)
{
	gate.inside_count = --depth > 0;
	gate.closer_count = 0;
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
	struct backoff backoff = {.limit_ms = 2 * FORK_WAIT_LIMIT_MS};
	while (!gate_try_enter(&gate)) {
		if (!backoff_sleep(&backoff)) {
			gate.inside_count++;
			return;
		}
	}
}

void
fork_gate_leave(void)
{
	if (--depth == 0)
		gate.inside_count--;
}
