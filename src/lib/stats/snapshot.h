/* snapshot.h: what the log is handed. docs/log.md defines each figure. */
#pragma once

#include <stddef.h>

#include "base/advice.h"
#include "stats/holders.h"
#include "stats/lines.h"

/* The byte counts of one moment. */
struct pool_sample {
	uint64_t live_bytes;
	uint64_t held_bytes;
	uint64_t free_bytes;
	uint64_t largest_free_bytes;
	uint64_t stranded_bytes;
	double fragmentation_percent;
};

/* For any figure that a framework does not show. */
#define STAT_UNKNOWN UINT64_MAX

struct framework_sample {
	uint64_t live_bytes;
	uint64_t held_bytes;
	uint64_t largest_free_bytes;
	uint64_t stranded_bytes;
};

/* Its strings are constants. */
struct framework_stats {
	const char *name;      /* NULL if it has not used the device. */
	const char *allocator; /* NULL if that is unseen. */
	/* Each tensor is a call to CUDA, so it keeps no cache of its own. */
	bool is_uncached;
	bool is_paged;
	uint64_t absent_bytes; /* Of its segments, and not counted as held. */
	uint64_t traffic;      /* It changes when tensors come or go. */
	struct framework_sample now;
	struct framework_sample at_peak;
	uint64_t peak_live_bytes;
	uint64_t peak_held_bytes;
	uint64_t peak_stranded_bytes;
	uint64_t limit_bytes; /* Of its arena, or 0 if the job has set none. */
	uint64_t reclaims;
	uint64_t reclaimed_bytes;
};

/* What it has taken to give tensors the free pages of a framework's cache. */
struct paging_counts {
	uint64_t moves;
	uint64_t moved_bytes;
	uint64_t waits;
	uint64_t last_move_traffic; /* That of the tensors, at the last move. */
};

#define POOL_MAP_CELLS 256

/* The pool's memory in address order. A framework's segment shows its tensors.
 */
struct pool_map {
	/* Each digit is a cell, from 0 for all free to 9 for all live. */
	char cells[POOL_MAP_CELLS + 1];
	/* A bit for each cell in which a segment of two cells or more begins.
	 */
	uint64_t segment_starts[POOL_MAP_CELLS / 64];
	uint64_t size_bytes;
};

struct pool_stats {
	struct pool_sample now;
	struct pool_sample at_peak_held;
	struct pool_sample at_peak_fragmentation;
	uint64_t peak_held_bytes;
	uint64_t vmm_page_bytes; /* 0 without the vmm backing. */
	struct counters counters;
	/* From PyTorch's tensors. The name is NULL if none has been seen. */
	struct framework_stats tensors;
	struct paging_counts paging;
	struct pool_map peak_map;
};

enum refusal_cause {
	CAUSE_CAP,
	CAUSE_CARD_FULL,
	CAUSE_FRAGMENTATION,
	CAUSE_GROUP,
	CAUSE_PRIORITY,
};

static inline const char *
refusal_cause_name(enum refusal_cause cause)
{
	static const char *const names[] = {"cap", "card_full", "fragmentation",
					    "group", "priority"};
	return names[cause];
}

struct refusal {
	int device;
	enum refusal_cause cause;
	uint64_t requested_bytes; /* 0 if an arena did not say. */
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t card_free_bytes;
	uint64_t other_bytes;
	uint64_t group_other_bytes;
	uint64_t spilled_bytes;
	struct pool_sample pool;
	struct framework_stats frameworks[FRAMEWORK_COUNT];
	uint64_t holder_bytes[HOLDER_LIMIT];
	struct line_report lines;
	struct pool_map map; /* Only for a framework's own error. */
	struct advice advice;
	int caller;               /* The holder that asked. */
	enum framework framework; /* The one that the caller belongs to. */
	bool is_frameworks_limit; /* Its own memory fraction refused. */
	uint64_t ordinal;         /* 1 for the device's first refusal. */
	bool is_in_capture;
	bool is_recovered;
};

struct device_snapshot {
	int device;
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t floor_bytes;
	uint64_t managed_bytes;
	/* On the host, so the pool's live and free bytes can exceed its held.
	 */
	uint64_t sleeping_bytes;
	uint64_t spilled_bytes;
	uint64_t peak_spilled_bytes;
	uint64_t peak_with_spill_bytes; /* Peak held, if nothing has spilled. */
	uint64_t spill_limit_bytes;
	uint64_t overhead_bytes;
	bool is_overhead_known;
	const char *group; /* Empty for none. */
	uint64_t group_limit_bytes;
	uint64_t group_other_bytes;
	const char *uuid;
	const char *backing;         /* For cudaMalloc. */
	const char *ordered_backing; /* For stream-ordered calls. */
	struct advice_job job;
	/* These two are STAT_UNKNOWN at exit. */
	uint64_t releasable_bytes;
	uint64_t idle_ms;
	struct pool_stats pool;
	struct framework_stats frameworks[FRAMEWORK_COUNT];
	struct line_report lines;
	struct refusal last_refusal;  /* Its ordinal counts the refusals. */
	bool is_refusal_only_counted; /* For a sample that must be short. */
};

/* How much of some free memory is sure to be on the card. */
static inline uint64_t
snapshot_on_card_bytes(const struct device_snapshot *snapshot, uint64_t bytes)
{
	return sub_saturating(bytes, snapshot->sleeping_bytes +
					     snapshot->spilled_bytes);
}

/* Gives the devices in order, one per call, then false. Start with NULL. */
struct snapshot_source {
	bool (*next)(struct snapshot_source *source,
		     struct device_snapshot *snapshot);
	void *cursor;
	size_t device_count;
	bool is_urgent;
};
