/*
 * counts.h: how often each driver call was made. A thread counts in a table of
 * its own, so that calls which take no lock share no written memory, and a
 * reader adds the tables up. Nothing here needs the driver lock.
 */
#pragma once

#include <stdatomic.h>

#include "calls.h"

/* It keeps its counts when its thread ends, and a later thread adds to them. */
struct counts {
	_Alignas(128) atomic_bool is_taken;
	_Atomic uint64_t by_row[ROW_COUNT];
};

/* Counts a call of a thread that has no table, and tries to give it one. */
void counts_add_without_table(enum row row);

static inline void
counts_add(struct caller *self, enum row row)
{
	if (!self->counts) {
		counts_add_without_table(row);
		return;
	}
	/* Only this thread writes it, so no locked instruction is needed. */
	_Atomic uint64_t *count = &self->counts->by_row[row];
	uint64_t before = atomic_load_explicit(count, memory_order_relaxed);
	atomic_store_explicit(count, before + 1, memory_order_release);
}

uint64_t counts_sum(enum row row);
