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

struct block *slab_take_clean_locked(struct pool *pool, enum arena_kind kind,
				     int size_class);
void slab_put_clean_locked(struct pool *pool, struct block *slot);

static inline struct block *
slab_take_locked(struct pool *pool, enum arena_kind kind, struct lane *lane,
		 uint64_t size_bytes)
{
	int size_class = slab_class_of(size_bytes);
	if (!lane || !lane->shelves[kind].slots[size_class])
		return slab_take_clean_locked(pool, kind, size_class);
	struct shelf *shelf = &lane->shelves[kind];
	struct range *slot = shelf->slots[size_class];
	shelf->slots[size_class] = slot->next;
	shelf->slot_count--;
	return block_of(slot);
}

static inline void
slab_put_locked(struct pool *pool, struct block *slot, struct lane *lane)
{
	if (!lane) {
		slab_put_clean_locked(pool, slot);
		return;
	}
	const struct slab *slab = slot->range.region;
	struct shelf *shelf = &lane->shelves[slot->arena];
	slot->range.stamp = lane->stamp;
	slot->range.next = shelf->slots[slab->size_class];
	shelf->slots[slab->size_class] = &slot->range;
	shelf->slot_count++;
}
