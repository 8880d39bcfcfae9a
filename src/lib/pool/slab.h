/* slab.h: taking and putting slots. A stream's own reuse is inline. */
#pragma once

#include "pool/types.h"

/* Classes rise by one unit up to this many, then by an eighth at most. */
#define EXACT_UNITS 16

static inline int
slab_class_of(uint64_t size_bytes)
{
	uint32_t last_unit = (uint32_t)((size_bytes - 1) / HEAP_UNIT_BYTES);
	int shift = 28 - __builtin_clz(last_unit | EXACT_UNITS / 2);
	return shift * 8 + (int)(last_unit >> shift);
}

/* Makes pending slots ready, up to an epoch. */
void slab_retire_locked(struct pool *pool, struct free_lists *lists,
			uint64_t epoch);

/* Dissolves the empty slabs that were kept for reuse. */
bool slab_purge_locked(struct pool *pool);

struct block *slab_take_ready_locked(struct pool *pool, enum arena_kind kind,
				     int size_class);
void slab_put_ready_locked(struct pool *pool, struct block *slot);

static inline struct block *
slab_take_pending(struct free_lists *lists, int size_class)
{
	struct range *slot = lists->slots[size_class];
	if (!slot)
		return NULL;
	lists->slots[size_class] = slot->next;
	lists->slot_count--;
	return block_of(slot);
}

static inline struct block *
slab_take_locked(struct pool *pool, enum arena_kind kind,
		 struct stream_cache *cache, uint64_t size_bytes)
{
	int size_class = slab_class_of(size_bytes);
	struct block *slot =
		cache ? slab_take_pending(&cache->lists[kind], size_class)
		      : NULL;
	return slot ? slot : slab_take_ready_locked(pool, kind, size_class);
}

static inline void
slab_put_pending(struct stream_cache *cache, enum arena_kind kind,
		 struct block *slot)
{
	struct free_lists *lists = &cache->lists[kind];
	struct range **first =
		&lists->slots[slab_class_of(slot->range.size_bytes)];
	slot->range.epoch = cache->epoch;
	slot->range.next = *first;
	*first = &slot->range;
	lists->slot_count++;
}

static inline void
slab_put_locked(struct pool *pool, struct block *slot,
		struct stream_cache *cache)
{
	if (cache)
		slab_put_pending(cache, slot->arena, slot);
	else
		slab_put_ready_locked(pool, slot);
}
