/* timeline.h: a device's history for charts, thinned to a bounded size. */
#pragma once

#include <stddef.h>

#include "cli/logs/sleep_stats.h"
#include "cli/logs/stats.h"

#define TIMELINE_MAX_POINTS 256
#define TIMELINE_MAX_MARKS 64

/* The highest values among the samples that it stands for. */
struct point {
	double at_seconds; /* Of the last of them. */
	uint64_t live_bytes;
	uint64_t held_bytes;
	uint64_t tensor_bytes; /* Live inside the frameworks' allocators. */
	/* These two add up, since the highest of each need not coincide. */
	uint64_t with_spilled_bytes;
	uint64_t with_sleeping_bytes;
	double waited_seconds; /* So far. */
	double fragmentation_percent;
	double cache_fragmentation_percent; /* Of the worst framework. */
};

struct mark {
	double at_seconds;
	uint64_t bytes;
};

/* Keeps every 2^doublings-th event, and always the latest. */
struct marks {
	struct mark *kept; /* Owned. */
	size_t count;
	uint64_t seen;
	unsigned doublings;
};

/* All zeroes is an empty one. */
struct timeline {
	struct point *points; /* Owned. Each covers 2^doublings samples. */
	size_t point_count;
	uint64_t samples;
	unsigned doublings;
	/* The true peaks, each at the first sample that had seen it. */
	struct mark live_peak;
	struct mark tensor_peak;
	struct marks defrags;  /* With the bytes given back. */
	struct marks refusals; /* With the bytes requested. */
};

void timeline_add_sample(struct timeline *timeline, double at_seconds,
			 const struct device_stats *stats,
			 const struct sleep_stats *sleep);
void timeline_add_mark(struct marks *marks, double at_seconds, uint64_t bytes);
void timeline_destroy(struct timeline *timeline);
