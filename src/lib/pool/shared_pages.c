#include "pool/shared_pages.h"

#include <stdlib.h>

#include "pool/block.h"
#include "pool/pin.h"

static void
add_range(struct shared_pages *shared, const struct range *range)
{
	if (shared->count == shared->capacity) {
		size_t capacity = 2 * shared->capacity + 16;
		struct span *larger =
			realloc(shared->spans, capacity * sizeof(*larger));
		shared->is_incomplete |= !larger;
		if (!larger)
			return;
		shared->spans = larger;
		shared->capacity = capacity;
	}
	shared->spans[shared->count++] =
		(struct span){range->start, range->start + range->size_bytes};
}

static void
add_block(struct block *block, void *shared)
{
	if (block->arena != ARENA_VMM)
		return;
	if (!block_is_in_view(block)) {
		add_range(shared, &block->range);
		return;
	}
	const struct view_block *whole = view_block_of(block);
	for (size_t i = 0; i < whole->piece_count; i++)
		add_range(shared, whole->pieces[i].range);
}

static void
add_if_exported(struct hash_link *link, void *shared)
{
	struct block *block = block_of_link(link);
	if (block->is_exported && !block->is_pinned)
		add_block(block, shared);
}

static int
by_start(const void *first, const void *second)
{
	const struct span *a = first;
	const struct span *b = second;
	return (a->start > b->start) - (a->start < b->start);
}

void
shared_pages_list_locked(struct pool *pool, struct shared_pages *shared)
{
	*shared = (struct shared_pages){0};
	hash_for_each(&pool->blocks.live, add_if_exported, shared);
	for (unsigned i = 0; i < pool->shards.count; i++)
		hash_for_each(&pool->shards.all[i]->live, add_if_exported,
			      shared);
	pins_for_each_locked(pool, add_block, shared);
	if (shared->count > 0)
		qsort(shared->spans, shared->count, sizeof(*shared->spans),
		      by_start);
}

static int
against_span(const void *key, const void *member)
{
	const struct span *a = key;
	const struct span *b = member;
	return (a->start >= b->end) - (a->end <= b->start);
}

bool
shared_pages_overlap(const struct shared_pages *shared, struct span span)
{
	return shared->count > 0 &&
	       bsearch(&span, shared->spans, shared->count,
		       sizeof(*shared->spans), against_span);
}
