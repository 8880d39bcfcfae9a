/*
 * gate.h: threads pass in freely until another closes the gate and waits for
 * them to leave. Each side raises its own count and then reads the other's, so
 * at least one of them sees the clash. A zeroed gate is open.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

struct gate {
	atomic_uint inside_count;
	atomic_uint closer_count; /* It is open again when this is back at 0. */
};

/* After false there is nothing to undo. */
static inline bool
gate_try_enter(struct gate *gate)
{
	if (gate->closer_count > 0)
		return false;
	gate->inside_count++;
	if (gate->closer_count == 0)
		return true;
	gate->inside_count--;
	return false;
}

/* Waits until at most `own_count` are inside. UINT64_MAX is no limit. */
static inline void
gate_drain(struct gate *gate, unsigned own_count, uint64_t limit_ms)
{
	struct backoff backoff = {.limit_ms = limit_ms};
	while (gate->inside_count > own_count && backoff_sleep(&backoff))
		;
}
