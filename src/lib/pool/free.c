/* Freeing. It is compiled flat, apart from what may wait. */
#include "pool/free.h"

#include "base/clock.h"
#include "driver/peers.h"
#include "pool/block.h"
#include "pool/lookup.h"
#include "pool/pages.h"
#include "pool/pin.h"
#include "pool/segment.h"
#include "pool/stream_cache.h"

void
free_block_locked(struct pool *pool, struct block *block,
		  struct stream_cache *cache)
{
	block_count_free_locked(pool, block);
	if (block_is_segment(block))
		segment_cache_locked(pool, block->range.region);
	block_make_free_locked(pool, block, cache);
}

static void
free_into_locked(struct pool *pool, struct block *block,
		 struct stream_cache *cache)
{
	uint64_t bytes = 0;
	if (block_is_in_view(block)) {
		const struct view_block *whole = view_block_of(block);
		for (size_t i = 0; i < whole->piece_count; i++)
			bytes += stream_cache_unfences_bytes(
				cache, whole->pieces[i].range);
	} else if (block->tier == TIER_LARGE) {
		bytes = stream_cache_unfences_bytes(cache, &block->range);
	} else {
		bytes = block->range.size_bytes;
	}
	bool is_due = stream_cache_is_due(pool, cache, bytes);
	cache->unfenced_bytes += bytes;
	if (is_due)
		stream_cache_collect_locked(pool, cache);
	free_block_locked(pool, block, cache);
	if (is_due)
		stream_cache_fence_locked(pool, cache);
}

static CUresult
free_pending_locked(struct pool *pool, struct block *block,
		    const struct stream_ref *stream)
{
	struct stream_cache *cache = pool->streams.last;
	CUresult result =
		stream_cache_is_at(cache, stream) && !stream->thread_id
			? CUDA_SUCCESS
			: stream_cache_open_locked(pool, stream, &cache);
	if (result == CUDA_SUCCESS)
		free_into_locked(pool, block, cache);
	return result;
}

__attribute__((noinline)) static CUresult
free_after_wait_may_unlock(struct pool *pool, struct block *block,
			   const struct stream_ref *whole_context)
{
	bool is_segment = block_is_segment(block);
	/* The driver's own free waits, but perhaps not for peers. */
	bool goes_back = is_segment && !segment_note_free_locked(pool, block);
	if (goes_back && !peers_exist(pool->device))
		return segment_free_to_driver_may_unlock(pool, block, NULL);

	CUresult result =
		stream_caches_wait_context_may_unlock(pool, pool->context);
	/* Only the driver can wait for the device during a capture. */
	if (result == FENCE_IN_CAPTURE)
		return is_segment ? segment_free_to_driver_may_unlock(
					    pool, block, NULL)
				  : free_pending_locked(pool, block,
							whole_context);
	if (result == CUDA_SUCCESS && goes_back) {
		result = segment_free_to_driver_may_unlock(pool, block, NULL);
	} else if (result == CUDA_SUCCESS) {
		free_block_locked(pool, block, NULL);
		if (is_segment)
			segment_bound_cache_may_unlock(pool);
		else if (pool->budget->spilled_bytes > 0)
			pages_release_spilled_may_unlock(pool);
	}
	return result;
}

/*
 * cuMemFree does not wait for a stream-ordered block: the job must have. It
 * is freed in its stream's order, where its previous owner's work may be
 * queued.
 */
static CUresult
free_ordered_locked(struct pool *pool, struct block *block,
		    const struct stream_ref *whole_context)
{
	struct stream_cache *cache = stream_cache_of_block_locked(pool, block);
	if (block->is_reused && !cache)
		return free_pending_locked(pool, block, whole_context);
	if (cache)
		free_into_locked(pool, block, cache);
	else
		free_block_locked(pool, block, NULL);
	return CUDA_SUCCESS;
}

/* Frees as cuMemFree does. */
static CUresult
free_plainly_may_unlock(struct pool *pool, struct block *block)
{
	/* With no context left there is no work to wait for. */
	if (!pool->context) {
		free_block_locked(pool, block, NULL);
		return CUDA_SUCCESS;
	}

	struct stream_ref whole_context = {pool->context,
					   .device = pool->device};
	if (block->is_ordered)
		return free_ordered_locked(pool, block, &whole_context);
	if (pool->defers_frees && !peers_exist(pool->device) &&
	    fence_covers_contexts())
		return free_pending_locked(pool, block, &whole_context);

	uint64_t began_us = clock_now_us();
	CUresult result =
		free_after_wait_may_unlock(pool, block, &whole_context);
	pool->counters.free_wait_us += clock_now_us() - began_us;
	return result;
}

static CUresult
free_may_unlock(struct pool *pool, uint64_t address,
		const struct stream_ref *stream, struct pool_block *out)
{
	struct hash *table = block_table_of_locked(pool, address);
	struct hash_link *link = hash_take(table, address);
	if (!link)
		return lookup_region_locked(pool, address)
			       ? CUDA_ERROR_INVALID_VALUE
			       : POOL_NOT_MINE;

	struct block *block = block_of_link(link);
	block_describe(block, out);
	block_note_activity_locked(pool);

	CUresult result;
	if (block->is_pinned) {
		result = pin_keep_may_unlock(pool, block, stream);
	} else if (block_is_segment(block) &&
		   (block->is_exported ||
		    (stream && !segment_note_free_locked(pool, block)))) {
		out->pending_bytes = stream ? block->range.size_bytes : 0;
		result = segment_free_to_driver_may_unlock(pool, block, stream);
	} else if (stream) {
		result = free_pending_locked(pool, block, stream);
	} else {
		result = free_plainly_may_unlock(pool, block);
	}
	if (result != CUDA_SUCCESS)
		hash_insert(table, link, address);
	return result;
}

__attribute__((flatten)) CUresult
pool_free(struct pool *pool, uint64_t address, const struct stream_ref *stream,
	  struct pool_block *block)
{
	pool_lock(pool);
	CUresult result = free_may_unlock(pool, address, stream, block);
	pool_unlock(pool);
	return result;
}
