/*
 * counters.h: the live blocks and the calls of one device, by library, by route
 * and by size. Inline, since every request counts itself.
 */
#pragma once

#include <stdint.h>

#include "base/state_layout.h"
#include "budget/budget.h"

enum route {
	ROUTE_MALLOC,
	ROUTE_ORDERED,
	ROUTE_PITCHED,
	ROUTE_MANAGED,
	ROUTE_ARRAY,
	ROUTE_HANDLE,
	ROUTE_GRAPH,
	ROUTE_COUNT,
};

/* Libraries are numbered per process. 0 is for the unknown and the surplus. */
#define HOLDER_LIMIT 32
#define HOLDER_NAME_BYTES 64

/* Sizes are counted by the power of two that they do not exceed. */
#define SIZE_BUCKETS 48

/* Whether a block is a segment that a framework cuts into tensors. */
enum cache_kind {
	CACHE_NONE,
	CACHE_SEEN,   /* Its tensors are traced in its place. */
	CACHE_PAGED,  /* Also, its free pages may be absent. */
	CACHE_PINNED, /* It was paged, and must now keep all its pages. */
};

/* Where a block came from. */
struct origin {
	uint8_t holder;
	uint8_t route; /* enum route */
	uint8_t cache; /* enum cache_kind */
};

struct counter {
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	uint64_t live_blocks; /* Not kept for the total. */
	uint64_t allocations;
};

/* The owner locks. */
struct counters {
	struct counter total;
	uint64_t last_serial;
	uint64_t
		recent_peak_bytes; /* Of the total, since the owner reset it. */
	uint64_t frees;
	uint64_t hits;
	uint64_t passes;
	uint64_t free_wait_us;
	struct state_counters *published; /* In the state file, or NULL. */
	struct counter holders[HOLDER_LIMIT];
	struct counter routes[ROUTE_COUNT];
	uint64_t sizes[SIZE_BUCKETS];
};

static inline void
counter_note_peak(struct counter *counter)
{
	if (counter->live_bytes > counter->peak_live_bytes)
		counter->peak_live_bytes = counter->live_bytes;
}

static inline void
counter_add(struct counter *counter, uint64_t size_bytes)
{
	counter->live_bytes += size_bytes;
	counter_note_peak(counter);
	counter->allocations++;
}

static inline void
counters_note_recent_peak(struct counters *counters)
{
	if (counters->total.live_bytes > counters->recent_peak_bytes)
		counters->recent_peak_bytes = counters->total.live_bytes;
}

static inline int
counters_bucket_of(uint64_t size_bytes)
{
	int bucket = 64 - __builtin_clzll((size_bytes - 1) | 511);
	return bucket < SIZE_BUCKETS ? bucket : SIZE_BUCKETS - 1;
}

/* Returns the block's serial, which never repeats. */
static inline uint64_t
counters_add(struct counters *counters, struct origin origin,
	     uint64_t size_bytes)
{
	counter_add(&counters->total, size_bytes);
	counter_add(&counters->holders[origin.holder], size_bytes);
	counter_add(&counters->routes[origin.route], size_bytes);
	counters->holders[origin.holder].live_blocks++;
	counters->routes[origin.route].live_blocks++;
	counters->sizes[counters_bucket_of(size_bytes)]++;
	counters_note_recent_peak(counters);
	return ++counters->last_serial;
}

static inline void
counters_remove(struct counters *counters, struct origin origin,
		uint64_t size_bytes)
{
	counters->total.live_bytes -= size_bytes;
	counters->frees++;
	counters->holders[origin.holder].live_bytes -= size_bytes;
	counters->holders[origin.holder].live_blocks--;
	counters->routes[origin.route].live_bytes -= size_bytes;
	counters->routes[origin.route].live_blocks--;
}

/* Calls of one origin that were counted apart, and have set no peak. */
static inline void
counters_merge(struct counters *counters, struct origin origin,
	       uint64_t allocations, uint64_t frees, int64_t bytes)
{
	struct counter *each[] = {&counters->total,
				  &counters->holders[origin.holder],
				  &counters->routes[origin.route]};
	for (int i = 0; i < 3; i++) {
		each[i]->live_bytes += (uint64_t)bytes;
		each[i]->allocations += allocations;
		each[i]->live_blocks += i > 0 ? allocations - frees : 0;
	}
	counters->frees += frees;
}

/* A paged block counts as live only where it has pages. */
static inline void
counters_resize(struct counters *counters, struct origin origin, int64_t bytes)
{
	counters->total.live_bytes += (uint64_t)bytes;
	counters->holders[origin.holder].live_bytes += (uint64_t)bytes;
	counters->routes[origin.route].live_bytes += (uint64_t)bytes;
}

static inline void
counters_note_peak(struct counters *counters, struct origin origin)
{
	counter_note_peak(&counters->total);
	counters_note_recent_peak(counters);
	counter_note_peak(&counters->holders[origin.holder]);
	counter_note_peak(&counters->routes[origin.route]);
}

#define PUBLISH(field, value)                                                  \
	atomic_store_explicit(&published->field, value, memory_order_relaxed)

/* Brings the state file's copy up to date. */
static inline void
counters_publish(const struct counters *counters, const struct budget *budget)
{
	struct state_counters *published = counters->published;
	if (!published)
		return;
	PUBLISH(live_bytes, counters->total.live_bytes);
	PUBLISH(peak_live_bytes, counters->total.peak_live_bytes);
	PUBLISH(held_bytes, budget->held_bytes);
	PUBLISH(peak_held_bytes, budget->peak_held_bytes);
	PUBLISH(allocations, counters->total.allocations);
	PUBLISH(frees, counters->frees);
	PUBLISH(pool_hits, counters->hits);
}

/* The same, after one more hit or free of those that are counted apart. */
static inline void
counters_publish_more(const struct counters *counters, bool are_hits,
		      uint64_t count, uint64_t added_bytes)
{
	struct state_counters *published = counters->published;
	if (!published)
		return;
	PUBLISH(live_bytes, counters->total.live_bytes + added_bytes);
	if (are_hits) {
		PUBLISH(allocations, counters->total.allocations + count);
		PUBLISH(pool_hits, counters->hits + count);
	} else {
		PUBLISH(frees, counters->frees + count);
	}
}
