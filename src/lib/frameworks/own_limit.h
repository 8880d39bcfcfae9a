/*
 * own_limit.h: holds TensorFlow and JAX to their own memory limits.
 *
 * Only their arenas enforce those. Where we have switched one to its
 * stream-ordered allocator, we count what that allocator takes from the card's
 * default pool, and refuse in its place. Every function is thread-safe.
 */
#pragma once

#include <stdatomic.h>

#include "driver/driver.h"

extern struct own_limit *_Atomic own_limit_newest;

/* Until this is true, no allocation, free or stream needs to come here. */
static inline bool
own_limit_exists(void)
{
	return __builtin_expect(
		atomic_load_explicit(&own_limit_newest, memory_order_relaxed) !=
			NULL,
		false);
}

/* Each allocator sets a threshold once, before its first allocation. */
CUresult own_limit_note_threshold(CUmemoryPool handle,
				  uint64_t threshold_bytes);

/* TensorFlow then makes the streams of that allocator's virtual device. */
void own_limit_note_stream(CUstream stream);

/* Replaces the fraction that JAX's variables gave. */
void own_limit_set_jax_fraction(int ordinal, const char *text);

/* One block's part of a limit. Its owner must keep it or release it. */
struct own_limit_charge;

/* A refusal is logged. The charge is NULL if no limit covers the caller. */
CUresult own_limit_reserve(CUmemoryPool handle, CUstream stream,
			   uint64_t size_bytes,
			   struct own_limit_charge **charge);
void own_limit_keep(struct own_limit_charge *charge, uint64_t address);

/*
 * The charge that was kept for an address, or NULL. Take it before the free,
 * because another thread may get the same address at once.
 */
struct own_limit_charge *own_limit_take(uint64_t address);

/* It does nothing with NULL. */
void own_limit_release(struct own_limit_charge *charge);
