/* frameworks.h: what has been seen of the frameworks on one device. */
#pragma once

#include "base/lock.h"
#include "stats/snapshot.h"

/* clang-format off */
#define FRAMEWORK_SAMPLE_UNKNOWN {STAT_UNKNOWN, STAT_UNKNOWN, STAT_UNKNOWN, STAT_UNKNOWN}
/* clang-format on */

/* A figure that the framework does not show is left STAT_UNKNOWN. */
struct reading {
	const char *allocator;
	/* Tensors go straight to CUDA, so there is no cache to empty. */
	bool is_uncached;
	struct framework_sample now;
	uint64_t peak_live_bytes;
	uint64_t peak_held_bytes;
	uint64_t limit_bytes; /* Of its arena, or 0 if the job has set none. */
	uint64_t traffic;     /* It changes when tensors come or go. */
};

struct framework_records {
	int device; /* Constant. */
	/* A bit for each that has had memory, must be asked, or was refused. */
	atomic_uint users;
	atomic_uint polled;
	atomic_uint refused;
	struct mutex lock; /* Guards the rest. Never held around Python. */
	struct framework_stats stats[FRAMEWORK_COUNT];
	uint64_t quiet_since_ms;
	bool is_exiting;
};

void frameworks_init(struct framework_records *records, int device);

void frameworks_record(struct framework_records *records,
		       enum framework framework, const struct reading *reading);
void frameworks_note_emptied(struct framework_records *records,
			     enum framework framework, uint64_t bytes);

/* Python is about to free every tensor. The summary shows what came before. */
void frameworks_note_exit(struct framework_records *records,
			  const struct pool_stats *pool);

/*
 * Fills one entry for each framework: from its tensors, or else from its last
 * reading. What its libraries have had from CUDA stands in for what it does not
 * show, and makes it a user.
 */
void frameworks_read(struct framework_records *records,
		     const struct pool_stats *pool,
		     struct framework_stats *stats);

/* How long no tensor has been seen to come or go. */
uint64_t frameworks_quiet_ms(struct framework_records *records);

/* Whether `now` has more held than `peak` or, at the same, more live. */
bool framework_is_higher(const struct framework_sample *now,
			 const struct framework_sample *peak);

/* STAT_UNKNOWN unless both live and held bytes are known. */
uint64_t framework_free_bytes(const struct framework_sample *sample);

/* The fragmentation index, or a negative number if it is unseen. */
double framework_index(const struct framework_sample *sample);

/* What a framework is known to hold free in a cache of its own. */
uint64_t framework_cached_bytes(const struct framework_stats *stats);

bool framework_is_arena(const struct framework_stats *stats);

/* Its cache as the advice sees it, now and by its peaks. */
struct advice_cache framework_cache_now(const struct framework_stats *stats);
struct advice_cache framework_cache_peaks(const struct framework_stats *stats);

/* These take one entry for each framework. */
uint64_t frameworks_cached_bytes(const struct framework_stats *all);

/* The one with most free in its cache, or FRAMEWORK_NONE. */
enum framework frameworks_fullest(const struct framework_stats *all);

/* Whether the job has moved much, and had not settled halfway through. */
bool paging_keeps_moving(const struct pool_stats *pool);
