#include "arena.h"

#include <stdlib.h>

#include "space.h"

struct gap {
	struct tree_node by_address;
	struct tree_node by_size;
	struct region *region;
};

static uint64_t
gap_start(const struct gap *gap)
{
	return gap->by_address.key;
}

static uint64_t
gap_size(const struct gap *gap)
{
	return gap->by_size.key;
}

static struct gap *
last_gap_from(const struct arena *arena, uint64_t address)
{
	struct tree_node *node = tree_floor(&arena->by_address, address);
	return node ? CONTAINER(node, struct gap, by_address) : NULL;
}

static void
add_gap(struct arena *arena, struct region *region, uint64_t address,
	uint64_t size)
{
	struct gap *gap = must_calloc(1, sizeof(*gap));
	gap->region = region;
	tree_insert(&arena->by_address, &gap->by_address, address, 0);
	tree_insert(&arena->by_size, &gap->by_size, size, address);
	if (size == region->size)
		list_add(&arena->empty_regions, &region->empty);
}

static void
remove_gap(struct arena *arena, struct gap *gap)
{
	list_remove(&gap->region->empty);
	tree_remove(&arena->by_address, &gap->by_address);
	tree_remove(&arena->by_size, &gap->by_size);
	free(gap);
}

void
arena_give(struct arena *arena, struct region *region, uint64_t address,
	   uint64_t size)
{
	struct gap *after = last_gap_from(arena, address + size);
	if (after && after->region == region &&
	    gap_start(after) == address + size) {
		size += gap_size(after);
		remove_gap(arena, after);
	}
	struct gap *before = last_gap_from(arena, address);
	if (before && before->region == region &&
	    gap_start(before) + gap_size(before) == address) {
		address = gap_start(before);
		size += gap_size(before);
		remove_gap(arena, before);
	}
	add_gap(arena, region, address, size);
}

uint64_t
arena_take(struct arena *arena, uint64_t size, struct region **region)
{
	struct tree_node *node = tree_ceiling(&arena->by_size, size);
	if (!node)
		return 0;
	struct gap *gap = CONTAINER(node, struct gap, by_size);
	uint64_t address = gap_start(gap);
	uint64_t rest = gap_size(gap) - size;
	*region = gap->region;
	remove_gap(arena, gap);
	if (rest)
		add_gap(arena, *region, address + size, rest);
	return address;
}

struct region *
arena_take_empty(struct arena *arena)
{
	struct link *link = arena->empty_regions.first;
	if (!link)
		return NULL;
	struct region *region = CONTAINER(link, struct region, empty);
	remove_gap(arena,
		   CONTAINER(tree_floor(&arena->by_address, region->node.key),
			     struct gap, by_address));
	return region;
}

void
arena_merge(struct arena *to, struct arena *from)
{
	for (struct gap *gap; (gap = last_gap_from(from, UINT64_MAX));) {
		struct gap moved = *gap;
		remove_gap(from, gap);
		arena_give(to, moved.region, gap_start(&moved),
			   gap_size(&moved));
	}
}

bool
arena_overlaps(const struct arena *arena, uint64_t address, uint64_t size)
{
	const struct gap *gap = last_gap_from(arena, address + size - 1);
	return gap && gap_start(gap) + gap_size(gap) > address;
}
