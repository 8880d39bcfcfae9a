/* arena.h: the unallocated parts of regions that blocks share. */
#pragma once

#include "base.h"
#include "tree.h"

struct region;

/* All zeros is an empty arena. */
struct arena {
	struct tree by_address;
	struct tree by_size;
	struct list empty_regions; /* Those that lie wholly in the arena. */
};

void arena_give(struct arena *arena, struct region *region, uint64_t address,
		uint64_t size);

/* Takes the best fit and names its region, or returns 0. */
uint64_t arena_take(struct arena *arena, uint64_t size, struct region **region);

/* Takes out a region that no block uses, or returns NULL. */
struct region *arena_take_empty(struct arena *arena);

/* Moves all of `from` into `to`. */
void arena_merge(struct arena *to, struct arena *from);

bool arena_overlaps(const struct arena *arena, uint64_t address, uint64_t size);
