/* counters.h: who holds a device's memory, by library, by route and by size. */
#pragma once

#include <stdint.h>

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

/* Where a block came from. */
struct origin {
	uint8_t holder;
	uint8_t route; /* enum route */
};

struct counter {
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	uint64_t live_blocks;
	uint64_t allocations;
};

/* The owner locks. */
struct usage {
	struct counter holders[HOLDER_LIMIT];
	struct counter routes[ROUTE_COUNT];
	uint64_t sizes[SIZE_BUCKETS];
};

static inline void
counter_add(struct counter *share, uint64_t size_bytes)
{
	share->live_bytes += size_bytes;
	if (share->live_bytes > share->peak_live_bytes)
		share->peak_live_bytes = share->live_bytes;
	share->live_blocks++;
	share->allocations++;
}

static inline void
usage_add(struct usage *usage, struct origin origin, uint64_t size_bytes)
{
	counter_add(&usage->holders[origin.holder], size_bytes);
	counter_add(&usage->routes[origin.route], size_bytes);
	int bucket = 64 - __builtin_clzll((size_bytes - 1) | 511);
	usage->sizes[bucket < SIZE_BUCKETS ? bucket : SIZE_BUCKETS - 1]++;
}

static inline void
usage_remove(struct usage *usage, struct origin origin, uint64_t size_bytes)
{
	usage->holders[origin.holder].live_bytes -= size_bytes;
	usage->holders[origin.holder].live_blocks--;
	usage->routes[origin.route].live_bytes -= size_bytes;
	usage->routes[origin.route].live_blocks--;
}
