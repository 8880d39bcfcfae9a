/*
 * advice.h: chooses the cheapest cure that fits what was seen, from plain
 * numbers, for the log and the command alike. A cure never names a setting that
 * is in effect. Nothing here allocates.
 */
#pragma once

#include <string.h>

#include "base/advice_table.h"
#include "base/options.h"
#include "base/units.h"

#define ALLOCATOR_EXPANDABLE "expandable_segments"
#define ALLOCATOR_ARENA "bfc"

/* TensorFlow's arena leaves up to this much of the cap alone. */
#define ADVICE_ARENA_RESERVE_BYTES (1800 * MIB)

/* How one process is set up on one device. The ints are as in options.h. */
struct advice_job {
	int growth_mode;
	int framework_mode;
	int backing;
	int free_mode;
	bool can_map; /* Whether `elastic` would put cudaMalloc on vmm. */
	bool maps_plain;
	bool maps_ordered;
	uint64_t page_bytes;
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t floor_bytes;
};

/* A framework's cache or arena. The name is NULL where there is none. */
struct advice_cache {
	const char *name;
	const char *allocator;
	bool is_paged;
	uint64_t live_bytes;
	uint64_t held_bytes;
	uint64_t stranded_bytes;
};

/* For the name of a framework or an allocator, which may be NULL. */
static inline bool
is_named(const char *name, const char *wanted)
{
	return name && strcmp(name, wanted) == 0;
}

/* Settings for a cure, as in "A=1 and B=2". All zeroes is an empty list. */
struct advice_settings {
	char text[160];
};

void advice_add_setting(struct advice_settings *list, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* A high index matters only if much of the free memory is stranded. */
static inline bool
advice_is_severe(double index, uint64_t stranded_bytes, uint64_t cap_bytes)
{
	return index > 70 &&
	       stranded_bytes >= max_u64(64 * MIB, cap_bytes / 20);
}

/* Whether a cache, given by its peaks, held much more than its tensors. */
bool advice_is_wasteful(const struct advice_cache *peaks, uint64_t cap_bytes);

/* The settings that would let a framework use all that its cache holds. */
struct advice_settings advice_to_use_cache(const struct advice_job *job,
					   const struct advice_cache *cache);

/* These give ADVICE_NONE where they know no cure. */

/* For free memory in a cache that its framework or others could not use. */
struct advice advice_for_cache(const struct advice_job *job,
			       const struct advice_cache *cache,
			       const char *remark);

/* For stranded memory in the pool. It always knows one. */
struct advice advice_for_pool(const struct advice_job *job,
			      uint64_t stranded_bytes);

/* `line` is the Python line that is behind it, or NULL. */
struct advice advice_for_leak(const char *line, bool could_find_line,
			      const char *holder);

struct advice advice_for_frees(const struct advice_job *job,
			       double wait_seconds, double run_seconds);

/* For a job that fits, but keeps moving pages or has had to ask again. */
struct advice advice_for_moves(uint64_t peak_held_bytes);
struct advice advice_for_retries(uint64_t peak_held_bytes,
				 uint64_t requested_bytes);

/* For a job that ran only by spilling, or waited long for room to wake. */
struct advice advice_for_spill(uint64_t needed_bytes);
struct advice advice_for_waits(uint64_t needed_bytes);

/* For a healthy job that would fit in three quarters of its cap. */
struct advice advice_for_room(const struct advice_job *job,
			      uint64_t needed_bytes);

/* For a run of that length whose log has too few samples to tell a leak. */
struct advice advice_for_samples(double run_seconds);

/* The settings that would make a job give its free memory to a neighbour. */
struct advice_settings advice_to_give_back(const struct advice_job *job,
					   const struct options *options,
					   const struct advice_cache *cache);
