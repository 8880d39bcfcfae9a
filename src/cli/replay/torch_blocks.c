#include "cli/replay/torch_blocks.h"

#include <stdlib.h>
#include <string.h>

#include "cli/util/cli.h"

/* Of equal blocks, that in the oldest segment is first, and then the lowest. */
static bool
is_before(const struct torch_block *a, const struct torch_block *b)
{
	if (a->segment->group != b->segment->group)
		return a->segment->group < b->segment->group;
	if (a->size_bytes != b->size_bytes)
		return a->size_bytes < b->size_bytes;
	if (a->segment->serial != b->segment->serial)
		return a->segment->serial < b->segment->serial;
	return a->address < b->address;
}

/* The place of the first free block that is not before `block`. */
static size_t
place_of(const struct torch_blocks *list, const struct torch_block *block)
{
	size_t low = 0, high = list->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (is_before(list->blocks[middle], block))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t
torch_blocks_find(const struct torch_blocks *list, uint64_t group,
		  uint64_t size_bytes)
{
	struct torch_segment segment = {.group = group};
	return place_of(list, &(struct torch_block){.segment = &segment,
						    .size_bytes = size_bytes});
}

struct torch_block *
torch_blocks_at(const struct torch_blocks *list, size_t place, uint64_t group)
{
	return place < list->count &&
			       list->blocks[place]->segment->group == group
		       ? list->blocks[place]
		       : NULL;
}

void
torch_blocks_add(struct torch_blocks *list, struct torch_block *block)
{
	if (list->count == list->capacity) {
		list->capacity = list->capacity * 2 + 64;
		list->blocks = cli_resize(list->blocks, list->capacity,
					  sizeof(void *));
	}
	size_t place = place_of(list, block);
	struct torch_block **slot = &list->blocks[place];
	memmove(slot + 1, slot, (list->count++ - place) * sizeof(void *));
	*slot = block;
}

void
torch_blocks_remove(struct torch_blocks *list, const struct torch_block *block)
{
	size_t place = place_of(list, block);
	struct torch_block **slot = &list->blocks[place];
	memmove(slot, slot + 1, (--list->count - place) * sizeof(void *));
}

struct torch_block *
torch_block_split(struct torch_block *block, uint64_t size_bytes)
{
	struct torch_block *rest = cli_zeroed(1, sizeof(*rest));
	*rest = (struct torch_block){block->segment, block, block->after,
				     block->address + size_bytes,
				     .size_bytes =
					     block->size_bytes - size_bytes};
	if (block->after)
		block->after->before = rest;
	block->after = rest;
	block->size_bytes = size_bytes;
	return rest;
}

void
torch_block_absorb_next(struct torch_block *block)
{
	struct torch_block *next = block->after;
	block->size_bytes += next->size_bytes;
	block->after = next->after;
	if (next->after)
		next->after->before = block;
	free(next);
}
