/* stats.h: what one record says about one device. All its text is clean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/advice.h"
#include "cli/logs/python_lines.h"

#define STATS_NAME_BYTES 64
#define STATS_MAX_HOLDERS 32
#define STATS_MAX_ROUTES 12
#define STATS_MAX_FRAMEWORKS 6
#define STATS_MAX_SIZES 48
#define STATS_MAX_MAP_CELLS 256

/* A pool's byte counts at one instant. */
struct sample {
	uint64_t live_bytes;
	uint64_t held_bytes;
	uint64_t pool_free_bytes;
	uint64_t largest_free_bytes;
	uint64_t stranded_bytes;
	double fragmentation_percent;
};

/* The memory that one library or one route uses. */
struct usage {
	char name[STATS_NAME_BYTES];
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	uint64_t live_blocks;
	uint64_t allocations;
};

/* A value that the framework does not give is 0 here. */
struct framework_stats {
	char name[STATS_NAME_BYTES];
	char allocator[STATS_NAME_BYTES];
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	uint64_t held_bytes;
	uint64_t peak_held_bytes;
	uint64_t stranded_bytes;
	uint64_t peak_stranded_bytes;
	double fragmentation_percent;
	double peak_fragmentation_percent; /* At its peak of held bytes. */
	bool has_live;
	bool has_held;
	bool has_stranded;
	bool has_index;
	bool has_cache;
	bool is_paged;
};

struct memory_map {
	char cells[STATS_MAX_MAP_CELLS + 1];
	bool starts_segment[STATS_MAX_MAP_CELLS];
	uint64_t size_bytes;
};

struct refusal {
	char cause[STATS_NAME_BYTES]; /* Empty if nothing was refused. */
	char advice[ADVICE_TEXT_BYTES];
	char cure[32]; /* The advice's entry in the table. */
	uint64_t device;
	uint64_t ordinal;
	uint64_t requested_bytes;
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t other_bytes;
	uint64_t spilled_bytes;
	struct sample sample;
	/* In the frameworks. The first is 0 if none counts its tensors. */
	uint64_t tensor_bytes;
	uint64_t cached_bytes;
	uint64_t cache_stranded_bytes;
	struct memory_map map;
	const struct python_lines *lines; /* As in device_stats. */
	bool is_recovered;
};

struct device_stats {
	uint64_t device;
	char uuid[STATS_NAME_BYTES];
	char backing[16];
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t floor_bytes;
	/* On the host, so live and free bytes can exceed those that are held.
	 */
	uint64_t sleeping_bytes;
	uint64_t spilled_bytes;
	uint64_t peak_spilled_bytes;
	uint64_t peak_with_spill_bytes; /* It may be 0 without spill. */
	struct sample now;
	struct sample at_peak;
	struct sample at_peak_fragmentation;
	uint64_t peak_live_bytes;
	uint64_t peak_held_bytes;
	double peak_fragmentation_percent;
	uint64_t allocations;
	uint64_t frees;
	uint64_t pool_hits;
	uint64_t refusals;
	uint64_t defrag_passes;
	double free_wait_seconds;
	struct refusal last_refusal;
	struct memory_map peak_map;
	struct advice_job job; /* Without the card, the cap and the floor. */
	bool keeps_moving_pages;
	bool has_activity; /* Only a sample has the next two. */
	uint64_t releasable_bytes;
	double idle_seconds;
	/* NULL, or part of the record or process_device that has the stats. */
	const struct python_lines *lines;

	int holder_count;
	int route_count;
	int framework_count;
	int size_count;
	struct usage holders[STATS_MAX_HOLDERS]; /* Highest peak first. */
	struct usage routes[STATS_MAX_ROUTES];   /* The same. */
	struct framework_stats frameworks[STATS_MAX_FRAMEWORKS];
	struct {
		uint64_t up_to_bytes;
		uint64_t allocations;
	} sizes[STATS_MAX_SIZES];
};
