/* The counts of live blocks, as callers read and add to them. */
#include "pool/block.h"

#include "pool/metrics.h"

uint64_t
pool_activity(struct pool *pool)
{
	pool_lock(pool);
	uint64_t activity = pool->blocks.activity;
	pool_unlock(pool);
	return activity;
}

uint64_t
pool_recent_peak_bytes(struct pool *pool, bool restarts)
{
	pool_lock(pool);
	uint64_t bytes = pool->counters.recent_peak_bytes;
	if (restarts)
		pool->counters.recent_peak_bytes =
			pool->counters.total.live_bytes;
	pool_unlock(pool);
	return bytes;
}

void
pool_read_ordered_use(struct pool *pool, struct pool_ordered_use *use)
{
	pool_lock(pool);
	*use = pool->blocks.ordered;
	use->reserved_bytes = block_ordered_reserved_bytes(pool);
	uint64_t most_bytes =
		min_u64(min_u64(pool->blocks.untrimmed_bytes,
				pool->blocks.release_threshold_bytes),
			use->reserved_bytes);
	use->kept_bytes = min_u64(sub_saturating(most_bytes, use->used_bytes),
				  metrics_usable_bytes_locked(pool));
	pool_unlock(pool);
	use->peak_used_bytes = max_u64(use->peak_used_bytes, use->used_bytes);
	use->peak_reserved_bytes =
		max_u64(use->peak_reserved_bytes, use->reserved_bytes);
}

void
pool_set_release_threshold(struct pool *pool, uint64_t bytes)
{
	pool_lock(pool);
	pool->blocks.release_threshold_bytes = bytes;
	pool_unlock(pool);
}

void
pool_reset_ordered_peak(struct pool *pool, bool of_reserved)
{
	pool_lock(pool);
	if (of_reserved)
		pool->blocks.ordered.peak_reserved_bytes =
			block_ordered_reserved_bytes(pool);
	else
		pool->blocks.ordered.peak_used_bytes =
			pool->blocks.ordered.used_bytes;
	pool_unlock(pool);
}

void
pool_mark_exported(struct pool *pool, uint64_t address)
{
	pool_lock(pool);
	struct block *block = block_find_locked(pool, address);
	if (block)
		block->is_exported = true;
	pool_unlock(pool);
}
