/* fit.h: which free range a block comes from, and which end of it. */
#pragma once

#include "pool/types.h"

/* Larger blocks always go low, so that a job's steps repeat their layout. */
#define LOW_FROM_BYTES (32 * MIB)

/* The closer fit of a stream's own pending ranges, if any, and ready ones. */
static inline struct range *
fit_find(const struct bins *own, const struct bins *ready, uint64_t size_bytes)
{
	struct range *best = own ? bins_find(own, size_bytes) : NULL;
	if (ready->free_bytes < size_bytes ||
	    (best && best->size_bytes == size_bytes))
		return best;
	struct range *other = bins_find(ready, size_bytes);
	return other && (!best || other->size_bytes < best->size_bytes) ? other
									: best;
}

/*
 * A block goes beside the older of its free memory's live neighbours. That one
 * is the likelier to stay, so the rest can merge when the other is freed.
 */
static inline bool
fit_goes_high(const struct range *first, const struct range *last,
	      uint64_t size_bytes)
{
	const struct range *below = SHARED_READ(first->below);
	const struct range *above = last->above;
	return size_bytes < LOW_FROM_BYTES && above &&
	       !SHARED_READ(above->bins) &&
	       (!below || SHARED_READ(below->bins) ||
		SHARED_READ(above->epoch) < SHARED_READ(below->epoch));
}

static inline struct range *
fit_carve(struct object_pool *records, struct range *range, uint64_t size_bytes)
{
	uint64_t offset = fit_goes_high(range, range, size_bytes)
				  ? range->size_bytes - size_bytes
				  : 0;
	return heap_carve(records, range, range->start + offset, size_bytes);
}
