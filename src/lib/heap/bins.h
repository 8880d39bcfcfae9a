/*
 * bins.h: a set of free ranges, searchable by size in constant time.
 *
 * Sizes fall into 32 steps per power of two, and two levels of bitmaps find
 * the next step that has a range. The owner locks.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

/* Sizes are multiples of the unit, and below the limit. */
#define HEAP_UNIT_BYTES 512
#define HEAP_LIMIT_BYTES (UINT64_C(1) << 46)

#define BINS_STEPS 32
#define BINS_LEVELS 33

/*
 * Threads may split and merge different ranges of one region at once, if each
 * has its own bins and records. A range's `below` is then written by the owner
 * of that neighbour, and its `bins` and `epoch` are read by both neighbours'.
 */
#define SHARED_READ(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define SHARED_WRITE(field, value)                                             \
	__atomic_store_n(&(field), value, __ATOMIC_RELEASE)

/* A run of offsets. The ranges of one region tile it without gaps. */
struct range {
	uint64_t start;
	uint64_t size_bytes;
	struct range *below; /* Neighbours, or NULL at the region's ends. */
	struct range *above;
	union {
		/* The other ranges of the same bin. */
		struct {
			struct range *prev;
			struct range *next;
		};
		struct hash_link link; /* The owner's, while it is taken. */
	};
	struct bins *bins; /* The set that holds it, or NULL if it is taken. */
	uint64_t epoch;    /* The owner's. A merge keeps the higher. */
	void *region;      /* The owner's. A split copies it. */
};

struct bins {
	/*
	 * The unit in which free memory can be given back. 0 means that only
	 * a whole region can.
	 */
	uint64_t page_bytes;
	bool is_backed; /* False for a set of addresses with no memory. */
	size_t count;
	uint64_t free_bytes;
	uint64_t releasable_bytes;
	uint64_t level_map;
	uint32_t step_maps[BINS_LEVELS];
	/*
	 * A range of one page to two may straddle two pages, and have neither.
	 * In those bins such ranges come first, and these are the last ranges.
	 */
	int page_level;
	struct range *tails[BINS_STEPS];
	struct range *heads[BINS_LEVELS * BINS_STEPS];
};

void bins_init(struct bins *bins, uint64_t page_bytes, bool is_backed);
void bins_insert(struct bins *bins, struct range *range);
void bins_remove(struct range *range);

/* The best fit for a size, to within one step; or NULL. */
struct range *bins_find(const struct bins *bins, uint64_t size_bytes);

/*
 * Walks upwards from the step of a size, or downwards from the top. The order
 * within one step is arbitrary.
 */
struct range *bins_from(const struct bins *bins, uint64_t size_bytes);
struct range *bins_larger(const struct range *range);
struct range *bins_top(const struct bins *bins);
struct range *bins_smaller(const struct range *range);

/* The same walk downwards, over only those that have a whole page. */
struct range *bins_top_with_page(const struct bins *bins);
struct range *bins_smaller_with_page(const struct range *range);

/* The largest of the top step's first `look_limit` ranges, or NULL. */
struct range *bins_largest(const struct bins *bins, size_t look_limit);

/*
 * A range other than `spared` that has a whole page, or NULL. It is the
 * smallest of those that have two pages' worth, if there are any.
 */
struct range *bins_find_page(const struct bins *bins,
			     const struct range *spared);

/* The part of a range that could be given back, by the rule of `bins`. */
uint64_t bins_releasable_bytes(const struct bins *bins,
			       const struct range *range);

/* Recomputes what `bins` caches. Returns what is wrong, or NULL. */
const char *bins_check(const struct bins *bins);
