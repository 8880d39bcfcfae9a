/*
 * block.h: a block's changes of state: ready, live, pending, and ready again.
 * Inline, since every request makes one.
 */
#pragma once

#include <assert.h>

#include "pool/metrics.h"
#include "pool/paged_free.h"
#include "pool/shard.h"
#include "pool/slab.h"
#include "pool/tensors.h"
#include "pool/view.h"

/* Tells the background thread that the job is using the pool. */
static inline void
block_note_activity_locked(struct pool *pool)
{
	pool->blocks.activity++;
}

/* The table that has a live block if any does. */
static inline struct hash *
block_table_of_locked(struct pool *pool, uint64_t address)
{
	struct hash *table = pool->shards.count > 0
				     ? shards_table_of_locked(pool, address)
				     : NULL;
	return table ? table : &pool->blocks.live;
}

static inline struct block *
block_find_locked(struct pool *pool, uint64_t address)
{
	struct hash_link *link =
		hash_find(block_table_of_locked(pool, address), address);
	return link ? block_of_link(link) : NULL;
}

static inline bool
block_is_segment(const struct block *block)
{
	return block->arena == ARENA_DRIVER && block->tier == TIER_LARGE;
}

static inline bool
range_is_in_view(const struct range *large)
{
	return ((const struct region *)large->region)->kind == REGION_VIEW;
}

/* Whether it is a struct view_block. */
static inline bool
block_is_in_view(const struct block *block)
{
	return block->tier == TIER_LARGE && range_is_in_view(&block->range);
}

/* What the vmm arena holds for stream-ordered use. */
static inline uint64_t
block_ordered_reserved_bytes(const struct pool *pool)
{
	return pool->arenas[ARENA_VMM].held_bytes + pool_absent_bytes(pool) -
	       pool->blocks.plain_vmm_bytes;
}

/* The default pool has been trimmed, to that much at most. */
static inline void
block_note_trim_locked(struct pool *pool, uint64_t kept_bytes)
{
	pool->blocks.untrimmed_bytes =
		min_u64(pool->blocks.untrimmed_bytes,
			max_u64(kept_bytes, pool->blocks.ordered.used_bytes));
}

static inline void
block_describe(const struct block *block, struct pool_block *out)
{
	*out = (struct pool_block){
		.address = block->range.start,
		.size_bytes = block->requested_bytes,
		.serial = block->range.epoch,
		.arena = block->arena,
		.origin = block->origin,
		.is_segment = block_is_segment(block),
		.is_ordered = block->is_ordered,
	};
}

static inline void
count_in_chunk_locked(struct pool *pool, struct block *block, bool is_live)
{
	struct region *chunk = block->range.region;
	if (block->tier == TIER_SMALL) {
		const struct slab *slab = block->range.region;
		chunk = slab->chunk;
	}

	struct block_table *blocks = &pool->blocks;
	if (is_live) {
		blocks->chunk_used_bytes += block->range.size_bytes;
		pool->arenas[block->arena].busy_chunk_count +=
			chunk->live_count++ == 0;
	} else {
		blocks->chunk_used_bytes -= block->range.size_bytes;
		pool->arenas[block->arena].busy_chunk_count -=
			--chunk->live_count == 0;
	}
}

/*
 * On vmm a medium block joins the large ones, where it fills the gaps that
 * they leave. In chunks, blocks of 0.7 MiB would waste a third of each page.
 */
static inline enum tier
block_tier(enum arena_kind arena, uint64_t size_bytes)
{
	if (size_bytes < SMALL_LIMIT_BYTES)
		return TIER_SMALL;
	return arena == ARENA_DRIVER && size_bytes <= MEDIUM_LIMIT_BYTES
		       ? TIER_MEDIUM
		       : TIER_LARGE;
}

static inline void
block_set_facts(struct block *block, uint64_t requested_bytes,
		enum arena_kind arena, enum tier tier, bool is_ordered)
{
	block->requested_bytes = requested_bytes;
	block->arena = (uint8_t)arena;
	block->tier = (uint8_t)tier;
	block->is_ordered = is_ordered;
	block->is_exported = false;
	block->is_pinned = false;
	block->is_counted = false;
}

static inline void
block_make_live_locked(struct pool *pool, struct block *block,
		       const struct pool_request *request, enum tier tier,
		       struct hash *table)
{
	struct arena *arena = &pool->arenas[request->arena];
	uint64_t size_bytes = block->range.size_bytes;
	block_set_facts(block, request->size_bytes, request->arena, tier,
			request->stream.handle != NULL);
	block->origin = request->origin;
	hash_insert(table, &block->range.link, block->range.start);

	arena->used_bytes += size_bytes;
	arena->peak_used_bytes =
		max_u64(arena->peak_used_bytes, arena->used_bytes);
	if (block->tier != TIER_LARGE)
		count_in_chunk_locked(pool, block, true);

	if (block->is_ordered) {
		struct pool_ordered_use *use = &pool->blocks.ordered;
		use->used_bytes += request->size_bytes;
		use->peak_used_bytes =
			max_u64(use->peak_used_bytes, use->used_bytes);
		pool->blocks.untrimmed_bytes =
			max_u64(pool->blocks.untrimmed_bytes, use->used_bytes);
		use->peak_reserved_bytes =
			max_u64(use->peak_reserved_bytes,
				block_ordered_reserved_bytes(pool));
	} else if (request->arena == ARENA_VMM) {
		pool->blocks.plain_vmm_bytes += size_bytes;
	}
	block->range.epoch = counters_add(&pool->counters, request->origin,
					  request->size_bytes);
	metrics_note_change_locked(pool, request->size_bytes, true);
}

/* The job has freed a block, which has left its table. */
static inline void
block_count_free_locked(struct pool *pool, struct block *block)
{
	block_note_activity_locked(pool);
	if (block->origin.cache != CACHE_NONE)
		tensors_remove_segment_locked(pool, block->range.start);
	if (block->is_ordered)
		pool->blocks.ordered.used_bytes -= block->requested_bytes;
	else if (block->arena == ARENA_VMM)
		pool->blocks.plain_vmm_bytes -= block->range.size_bytes;
	counters_remove(&pool->counters, block->origin, block->requested_bytes);
}

/*
 * A short ready range beside a stream's free would keep that stream's next
 * block away from its neighbour, and so be stranded. It becomes pending too. A
 * long ready range stays, since other streams may need it at once.
 */
static inline uint64_t
block_short_limit_bytes(const struct range *freed)
{
	return freed->size_bytes + 2 * MIB;
}

static inline void
block_free_range_locked(struct pool *pool, const struct block *block,
			struct range *range, struct stream_cache *cache)
{
	struct free_lists *lists = cache ? &cache->lists[block->arena]
					 : &pool->arenas[block->arena].ready;
	struct bins *bins = bins_of(lists, block->tier);
	if (cache && cache->stream.handle)
		range = heap_widen(&pool->blocks.records, range,
				   READY_PAGES(pool),
				   block_short_limit_bytes(range));
	heap_free(&pool->blocks.records, range, bins, cache ? cache->epoch : 0);
}

/* Makes its memory pending in a cache, or with NULL, ready. */
static inline void
block_make_free_locked(struct pool *pool, struct block *block,
		       struct stream_cache *cache)
{
	assert(!block->is_pinned && !block->range.bins);
	pool->arenas[block->arena].used_bytes -= block->range.size_bytes;
	if (block->tier != TIER_LARGE)
		count_in_chunk_locked(pool, block, false);
	if (block->tier == TIER_SMALL) {
		slab_put_locked(pool, block, cache);
		return;
	}

	uint64_t size_bytes = block->range.size_bytes;
	if (block->origin.cache >= CACHE_PAGED) {
		paged_free_locked(pool, block, cache);
	} else if (block_is_in_view(block)) {
		struct view_block *whole = view_block_of(block);
		for (size_t i = 0; i < whole->piece_count; i++)
			block_free_range_locked(pool, block,
						whole->pieces[i].range, cache);
		view_remove_block_locked(pool, whole, cache);
	} else {
		block_free_range_locked(pool, block, &block->range, cache);
	}
	metrics_note_change_locked(pool, size_bytes, false);
}
