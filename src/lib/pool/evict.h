/*
 * evict.h: takes free pages out of paged segments, and gives them to the
 * driver.
 *
 * A page goes only if no tensor lies on it, it is not pinned, and the device
 * and its peers have finished all that was queued when its last tensor was
 * freed. A framework does not say which streams have used a tensor.
 */
#pragma once

#include "pool/types.h"

/* Mapped free pages of one segment that have one stamp. */
struct free_run {
	struct layout_segment *segment;
	struct span span;
	uint64_t stamp;
};

/* It holds for as long as the pool's paging version stays. */
struct free_runs {
	struct free_run *items; /* The caller frees them. */
	size_t count;
	size_t capacity;
	uint64_t bytes;
	bool are_spilled; /* Else they are those that count against the cap. */
};

/* Lists the runs with stamps up to `latest`, the oldest last. */
void evict_list_locked(struct pool *pool, uint64_t latest,
		       struct free_runs *runs);

/* What could go, had the device passed that stamp. */
uint64_t evict_count_locked(struct pool *pool, uint64_t latest);

/*
 * Evicts the top of the oldest run, by whole handles, and returns how much. The
 * run must be fenced.
 */
uint64_t evict_oldest_locked(struct pool *pool, struct free_runs *runs,
			     uint64_t wanted_bytes);

/* Evicts the oldest fenced pages, or none if there are under `least_bytes`. */
uint64_t evict_locked(struct pool *pool, uint64_t wanted_bytes,
		      uint64_t least_bytes);

/* Evicts whole handles, which the caller knows to be unused. */
bool evict_span_locked(struct pool *pool, struct layout_segment *segment,
		       struct span span);

/* Releases the fenced large handles of freed segments. */
bool evict_leftovers_locked(struct pool *pool);

/* The others leave spilled pages out, since evicting one makes no room. */
uint64_t evict_count_spilled_locked(struct pool *pool, uint64_t latest);
void evict_spilled_locked(struct pool *pool);
