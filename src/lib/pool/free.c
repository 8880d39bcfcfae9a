/* Freeing. pool_free() is compiled flat, apart from what may wait. */
#include "base/clock.h"
#include "driver/capture.h"
#include "pool/block.h"
#include "pool/slab.h"

void
block_count_free_locked(struct pool *pool, struct block *block)
{
	pool->activity++;
	if (block->is_ordered)
		pool->ordered.used_bytes -= block->requested_bytes;
	else if (block->arena == ARENA_VMM)
		pool->plain_vmm_bytes -= block->range.size_bytes;
	count_free_locked(pool, block->origin, block->requested_bytes);
}

/*
 * A clean sliver beside a stream's free range would keep that stream's next
 * block away from its neighbour, and so be stranded. It goes behind the fence
 * too. A long clean run stays, since other streams may need it at once.
 */
static struct range *
with_slivers_locked(struct pool *pool, struct block *block)
{
	const struct bins *ready = &pool->arenas[ARENA_VMM].ready.large;
	return heap_widen(&pool->records, &block->range, ready,
			  block->range.size_bytes + 2 * MIB);
}

void
block_make_free_locked(struct pool *pool, struct block *block,
		       struct stream_cache *cache)
{
	pool->arenas[block->arena].used_bytes -= block->range.size_bytes;
	if (block->tier != TIER_LARGE)
		count_in_chunk_locked(pool, block, false);
	if (block->tier == TIER_SMALL) {
		slab_put_locked(pool, block, cache);
		return;
	}

	if (block->arena == ARENA_DRIVER && block->tier == TIER_LARGE) {
		struct region *region = block->range.region;
		list_append(&pool->cached, &region->link);
		pool->cached_bytes += block->range.size_bytes;
	}
	struct free_lists *lists = cache ? &cache->lists[block->arena]
					 : &pool->arenas[block->arena].ready;
	bool is_notable = may_move_index(pool, block->range.size_bytes);
	struct bins *bins = bins_of(lists, block->tier);
	struct range *range = cache && cache->stream.handle
				      ? with_slivers_locked(pool, block)
				      : &block->range;
	heap_free(&pool->records, range, bins, cache ? cache->epoch : 0);
	if (is_notable)
		metrics_note_locked(pool);
}

void
pool_put_locked(struct pool *pool, struct block *block,
		struct stream_cache *cache)
{
	block_count_free_locked(pool, block);
	block_make_free_locked(pool, block, cache);
}

static CUresult
free_pending_locked(struct pool *pool, struct block *block,
		    const struct stream_ref *stream)
{
	struct stream_cache *cache = pool->last_cache;
	CUresult result =
		stream_cache_is_at(cache, stream) && !stream->thread_id
			? CUDA_SUCCESS
			: stream_cache_open_locked(pool, stream, &cache);
	if (result == CUDA_SUCCESS)
		pool_put_locked(pool, block, cache);
	return result;
}

__attribute__((noinline)) static CUresult
free_after_wait_may_unlock(struct pool *pool, struct block *block,
			   bool is_segment,
			   const struct stream_ref *whole_context)
{
	/* The driver's own free waits, but perhaps not for peers. */
	bool goes_back = is_segment && !segment_note_free_locked(pool, block);
	if (goes_back && pool->peer_count == 0)
		return segment_free_to_driver_may_unlock(pool, block, NULL);

	/* Only the driver can wait for the device during a capture. */
	if (!capture_exclude())
		return is_segment ? segment_free_to_driver_may_unlock(
					    pool, block, NULL)
				  : free_pending_locked(pool, block,
							whole_context);

	CUresult result = pool_wait_for_users_locked(pool, pool->context);
	if (result == CUDA_SUCCESS && goes_back) {
		result = segment_free_to_driver_may_unlock(pool, block, NULL);
	} else if (result == CUDA_SUCCESS) {
		pool_put_locked(pool, block, NULL);
		if (is_segment)
			segment_bound_cache_may_unlock(pool);
	}
	capture_allow();
	return result;
}

/* Frees as cuMemFree does. This may let go of the lock. */
static CUresult
free_plainly_may_unlock(struct pool *pool, struct block *block, bool is_segment)
{
	/* With no context left there is no work to wait for. */
	if (!pool->context) {
		pool_put_locked(pool, block, NULL);
		return CUDA_SUCCESS;
	}

	struct stream_ref whole_context = {pool->context, pool->device, NULL,
					   0};
	if (pool->defers_frees && pool->peer_count == 0 &&
	    fence_covers_contexts())
		return free_pending_locked(pool, block, &whole_context);

	uint64_t began_us = clock_now_us();
	CUresult result = free_after_wait_may_unlock(pool, block, is_segment,
						     &whole_context);
	pool->stats.free_wait_us += clock_now_us() - began_us;
	return result;
}

static CUresult
free_locked(struct pool *pool, uint64_t address,
	    const struct stream_ref *stream, struct pool_block *out)
{
	struct hash_link *link = hash_take(&pool->live, address);
	if (!link)
		return lookup_owns_locked(pool, address)
			       ? CUDA_ERROR_INVALID_VALUE
			       : POOL_NOT_MINE;

	struct block *block = block_of_link(link);
	pool_describe(block, out);
	pool->activity++;

	CUresult result;
	if (block->is_pinned)
		result = pin_keep_may_unlock(pool, block, stream);
	else if (block->is_exported)
		result = segment_free_to_driver_may_unlock(pool, block, stream);
	else if (stream)
		result = free_pending_locked(pool, block, stream);
	else
		result = free_plainly_may_unlock(pool, block, out->is_segment);
	if (result != CUDA_SUCCESS)
		hash_insert(&pool->live, link, address);
	return result;
}

__attribute__((flatten)) CUresult
pool_free(struct pool *pool, uint64_t address, const struct stream_ref *stream,
	  struct pool_block *block)
{
	pool_lock(pool);
	CUresult result = free_locked(pool, address, stream, block);
	pool_unlock(pool);
	return result;
}
