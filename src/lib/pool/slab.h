/* slab.h: taking and putting slots. A stream's own reuse is inline. */
#pragma once

#include "pool/types.h"

/* Classes rise by one unit up to this many, then by an eighth at most. */
#define EXACT_UNITS 16

static inline int
slab_class_of(uint64_t size_bytes)
{
	uint32_t last_unit = (uint32_t)((size_bytes - 1) / HEAP_UNIT_BYTES);
	if (last_unit < EXACT_UNITS)
		return (int)last_unit;
	int shift = 28 - __builtin_clz(last_unit);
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
slab_take_locked(struct pool *pool, enum arena_kind kind,
		 struct stream_cache *cache, uint64_t size_bytes)
{
	int size_class = slab_class_of(size_bytes);
	if (!cache || !cache->lists[kind].slots[size_class])
		return slab_take_ready_locked(pool, kind, size_class);
	struct free_lists *lists = &cache->lists[kind];
	struct range *slot = lists->slots[size_class];
	lists->slots[size_class] = slot->next;
	lists->slot_count--;
	return block_of(slot);
}

static inline void
slab_put_locked(struct pool *pool, struct block *slot,
		struct stream_cache *cache)
{
	if (!cache) {
		slab_put_ready_locked(pool, slot);
		return;
	}
	const struct slab *slab = slot->range.region;
	struct free_lists *lists = &cache->lists[slot->arena];
	slot->range.epoch = cache->epoch;
	slot->range.next = lists->slots[slab->size_class];
	lists->slots[slab->size_class] = &slot->range;
	lists->slot_count++;
}
