/* stats.h: what one record says about one device. All its text is clean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FIGURES_NAME_BYTES 64
#define FIGURES_MAX_HOLDERS 32
#define FIGURES_MAX_ROUTES 12
#define FIGURES_MAX_FRAMEWORKS 6
#define FIGURES_MAX_SIZES 48
#define FIGURES_MAX_MAP_CELLS 256

struct moment {
	uint64_t live_bytes;
	uint64_t held_bytes;
	uint64_t pool_free_bytes;
	uint64_t largest_free_bytes;
	uint64_t stranded_bytes;
	double fragmentation_percent;
};

/* A library's or a route's part. */
struct portion {
	char name[FIGURES_NAME_BYTES];
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	uint64_t live_blocks;
	uint64_t allocations;
};

/* A figure that the framework does not give is 0 here. */
struct framework_figures {
	char name[FIGURES_NAME_BYTES];
	char allocator[FIGURES_NAME_BYTES];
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
};

struct refused {
	char cause[FIGURES_NAME_BYTES]; /* Empty if nothing was refused. */
	char advice[512];
	uint64_t device;
	uint64_t ordinal;
	uint64_t requested_bytes;
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t other_bytes;
	struct moment moment;
	uint64_t cache_stranded_bytes; /* In the frameworks. */
	bool is_recovered;
};

struct figures {
	uint64_t device;
	char uuid[FIGURES_NAME_BYTES];
	char backing[16];
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t floor_bytes;
	struct moment now;
	struct moment at_peak;
	struct moment at_peak_fragmentation;
	uint64_t peak_live_bytes;
	uint64_t peak_held_bytes;
	double peak_fragmentation_percent;
	uint64_t allocations;
	uint64_t frees;
	uint64_t pool_hits;
	uint64_t refusals;
	uint64_t defrag_passes;
	double free_wait_seconds;
	struct refused last_refusal;
	char peak_map[FIGURES_MAX_MAP_CELLS + 1];
	uint64_t peak_map_bytes;

	int holder_count;
	int route_count;
	int framework_count;
	int size_count;
	struct portion holders[FIGURES_MAX_HOLDERS]; /* Highest peak first. */
	struct portion routes[FIGURES_MAX_ROUTES];   /* The same. */
	struct framework_figures frameworks[FIGURES_MAX_FRAMEWORKS];
	struct {
		uint64_t up_to_bytes;
		uint64_t allocations;
	} sizes[FIGURES_MAX_SIZES];
};
