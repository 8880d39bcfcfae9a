/*
 * layout.h: a copy of how a framework has cut its segments into tensors and
 * free blocks, kept from what it reports. No CUDA, no locks.
 */
#pragma once

#include "base/interval_set.h"
#include "base/list.h"
#include "base/object_pool.h"
#include "heap/bins.h"

struct layout_segment {
	struct interval interval;
	struct range *first;
	struct range *last;
	/* An expandable one grows and shrinks by this much. Else it is 0. */
	uint64_t unit_bytes;
	size_t tensor_count;
	uint64_t absent_bytes;       /* Addresses with no memory behind them. */
	struct segment_pages *pages; /* The owner's, from malloc(); or NULL. */
};

/*
 * The range's region is its segment, or NULL for a tensor that lies in no known
 * one. A tensor has no bins, and its epoch is the owner's.
 */
struct layout_block {
	struct range range;
	struct hash_link link; /* By its start. */
	uint64_t mark;         /* The owner's. */
};

struct layout {
	uint64_t live_bytes;
	uint64_t segment_bytes;
	/* Free bytes that emptying the framework's cache would not free. */
	uint64_t stranded_bytes;
	uint64_t absent_bytes;
	uint64_t absent_stranded_bytes; /* In segments that have a tensor. */
	struct object_pool records;
	struct hash blocks;
	struct interval_set segments;
	struct bins free;
};

void layout_init(struct layout *layout);
void layout_destroy(struct layout *layout);

static inline struct layout_segment *
layout_segment_of(struct interval *interval)
{
	return interval
		       ? CONTAINER_OF(interval, struct layout_segment, interval)
		       : NULL;
}

static inline struct layout_segment *
layout_segment_at(const struct layout *layout, uint64_t address)
{
	return layout_segment_of(interval_set_find(&layout->segments, address));
}

/* Adds a free segment. NULL without host memory. */
struct layout_segment *layout_add_segment(struct layout *layout, uint64_t start,
					  uint64_t size_bytes);

/* Its tensors go with it. */
void layout_remove_segment(struct layout *layout,
			   struct layout_segment *segment);

/* An expandable segment gains or loses one free unit. */
void layout_add_unit(struct layout *layout, uint64_t start,
		     uint64_t size_bytes);
void layout_remove_unit(struct layout *layout, uint64_t start);

/* Takes the records for that many more tensors now. */
static inline bool
layout_reserve(struct layout *layout, size_t tensor_count)
{
	return object_pool_reserve(&layout->records, 2 * tensor_count);
}

/* NULL without host memory, or if part of the tensor is not free. */
struct layout_block *layout_add_tensor(struct layout *layout, uint64_t start,
				       uint64_t size_bytes);
void layout_remove_tensor(struct layout *layout, struct layout_block *tensor);

static inline struct layout_block *
layout_find_tensor(struct layout *layout, uint64_t start)
{
	struct hash_link *link = hash_find(&layout->blocks, start);
	struct layout_block *block =
		link ? CONTAINER_OF(link, struct layout_block, link) : NULL;
	return block && !block->range.bins ? block : NULL;
}

void layout_add_absent(struct layout *layout, struct layout_segment *segment,
		       int64_t bytes);

/* It looks at no more than that many of the largest free blocks. */
uint64_t layout_largest_free_bytes(const struct layout *layout,
				   size_t look_limit);

/* Recomputes what the layout caches. Returns what is wrong, or NULL. */
const char *layout_check(struct layout *layout);
