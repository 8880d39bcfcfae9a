/*
 * heap.h: splits and merges ranges of plain offsets. No CUDA, no locks.
 *
 * A region's free ranges may lie in different sets of bins, for example by
 * the stream that freed them. Only neighbours in the same set merge.
 *
 * Records come from an object pool whose records start with a struct range.
 * Each function says how many the caller must have reserved.
 */
#pragma once

#include "base/object_pool.h"
#include "heap/bins.h"

/* Starts a region as one taken range. Needs one record. */
struct range *heap_add(struct object_pool *records, void *region,
		       uint64_t start, uint64_t size_bytes);

/* Takes part of a free range; the rest stays free. Needs two records. */
struct range *heap_carve(struct object_pool *records, struct range *range,
			 uint64_t start, uint64_t size_bytes);

/* Cuts a taken range at `at`, and returns the upper part. Needs one record. */
struct range *heap_split(struct object_pool *records, struct range *range,
			 uint64_t at);

/* Makes a taken range swallow the taken range above it. */
void heap_join(struct object_pool *records, struct range *range);

/* Whether a neighbour exists, is in `bins`, and is under `limit_bytes`. */
static inline bool
heap_is_in(const struct range *range, const struct bins *bins,
	   uint64_t limit_bytes)
{
	return range && SHARED_READ(range->bins) == bins &&
	       range->size_bytes < limit_bytes;
}

/* Makes it swallow each neighbour in `bins` that is under `limit_bytes`. */
struct range *heap_widen(struct object_pool *records, struct range *range,
			 const struct bins *bins, uint64_t limit_bytes);

/* Frees a taken range into `bins`, and returns what it has merged into. */
struct range *heap_free(struct object_pool *records, struct range *range,
			struct bins *bins, uint64_t epoch);

/* Moves the ranges of that epoch or a lower one to another set. */
void heap_transfer(struct object_pool *records, struct bins *from,
		   struct bins *to, uint64_t epoch);

/*
 * The longest run of backed free ranges, of any set, in which the first range
 * that is not in `other` is in `bins`. This visits every range of `bins`.
 */
uint64_t heap_longest_run(const struct bins *bins, const struct bins *other);

/* Checks that the ranges around `member` tile a region. NULL if they do. */
const char *heap_check_region(const struct range *member, uint64_t start,
			      uint64_t size_bytes);
