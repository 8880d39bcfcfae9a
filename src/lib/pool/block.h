/* block.h: the counts that every request keeps. Inline, for their speed. */
#pragma once

#include "pool/types.h"

/* Smaller changes are added up until they could move the index visibly. */
static inline bool
may_move_index(struct pool *pool, uint64_t size_bytes)
{
	pool->unnoted_bytes += size_bytes;
	return pool->unnoted_bytes >= pool->note_after_bytes;
}

static inline bool
may_set_peak(struct pool *pool, uint64_t size_bytes)
{
	const struct pool_stats *stats = &pool->stats;
	return may_move_index(pool, size_bytes) ||
	       stats->now.live_bytes > stats->at_peak_held.live_bytes ||
	       pool->budget->held_bytes > stats->at_peak_held.held_bytes;
}

static inline uint64_t
count_alloc_locked(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	struct pool_stats *stats = &pool->stats;
	usage_add(&stats->usage, origin, size_bytes);
	stats->allocations++;
	stats->now.live_bytes += size_bytes;
	stats->peak_live_bytes =
		max_u64(stats->peak_live_bytes, stats->now.live_bytes);
	if (may_set_peak(pool, size_bytes))
		metrics_note_locked(pool);
	return stats->allocations;
}

static inline void
count_free_locked(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	usage_remove(&pool->stats.usage, origin, size_bytes);
	pool->stats.now.live_bytes -= size_bytes;
	pool->stats.frees++;
}

static inline void
count_in_chunk_locked(struct pool *pool, struct block *block, bool is_live)
{
	struct region *chunk = block->range.region;
	if (block->tier == TIER_SMALL) {
		const struct slab *slab = block->range.region;
		chunk = slab->chunk;
	}

	if (is_live) {
		pool->chunk_used_bytes += block->range.size_bytes;
		if (chunk->live_count++ == 0)
			pool->busy_chunk_bytes += chunk->interval.size_bytes;
	} else {
		pool->chunk_used_bytes -= block->range.size_bytes;
		if (--chunk->live_count == 0)
			pool->busy_chunk_bytes -= chunk->interval.size_bytes;
	}
}
