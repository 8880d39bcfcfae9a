/* Allocating. pool_alloc() is compiled flat, apart from what a miss needs. */
#include "pool/block.h"
#include "pool/slab.h"

/*
 * On vmm a medium block joins the large ones, where it fills the slivers that
 * they leave. In chunks, blocks of 0.7 MiB would waste a third of each page.
 */
static enum tier
tier_of(enum arena_kind arena, uint64_t size_bytes)
{
	if (size_bytes < SMALL_LIMIT_BYTES)
		return TIER_SMALL;
	return arena == ARENA_DRIVER && size_bytes <= MEDIUM_LIMIT_BYTES
		       ? TIER_MEDIUM
		       : TIER_LARGE;
}

/*
 * A block goes beside the older of the range's live neighbours. That one is the
 * likelier to stay, so the rest of the range can merge when the other is freed.
 */
static uint64_t
start_within(const struct range *range, uint64_t size_bytes)
{
	const struct range *below = range->below;
	const struct range *above = range->above;
	bool goes_high = above && !above->bins &&
			 (!below || below->bins || above->epoch < below->epoch);
	return range->start + (goes_high ? range->size_bytes - size_bytes : 0);
}

/* Serves a request from free memory, with no driver call. */
static struct block *
take_locked(struct pool *pool, enum arena_kind arena,
	    struct stream_cache *cache, uint64_t size_bytes)
{
	enum tier tier = tier_of(arena, size_bytes);
	if (tier == TIER_SMALL)
		return slab_take_locked(pool, arena, cache, size_bytes);
	if (tier == TIER_LARGE && arena == ARENA_DRIVER)
		return segment_take_locked(pool, size_bytes);

	size_bytes = round_up(size_bytes, HEAP_UNIT_BYTES);
	struct range *best =
		cache ? bins_find(bins_of(&cache->lists[arena], tier),
				  size_bytes)
		      : NULL;
	if (!best || best->size_bytes != size_bytes) {
		struct range *ready = bins_find(
			bins_of(&pool->arenas[arena].ready, tier), size_bytes);
		if (ready && (!best || ready->size_bytes < best->size_bytes))
			best = ready;
	}
	if (!best)
		return NULL;
	return block_of(heap_carve(&pool->records, best,
				   start_within(best, size_bytes), size_bytes));
}

static struct stream_cache *
own_cache_locked(struct pool *pool, const struct pool_request *request)
{
	return request->stream.handle
		       ? stream_cache_find_locked(pool, &request->stream)
		       : NULL;
}

__attribute__((noinline)) static CUresult
take_slowly_may_unlock(struct pool *pool, const struct pool_request *request,
		       struct block **block)
{
	enum arena_kind arena = request->arena;
	uint64_t size_bytes = request->size_bytes;
	metrics_note_locked(pool);

	/* A lane may go whenever lanes are polled or the lock is let go. */
	if (stream_caches_poll_locked(pool)) {
		*block = take_locked(pool, arena,
				     own_cache_locked(pool, request),
				     size_bytes);
		if (*block)
			return CUDA_SUCCESS;
	}

	if (tier_of(arena, size_bytes) != TIER_LARGE) {
		CUresult result = chunk_add_may_unlock(pool, request);
		if (result != CUDA_SUCCESS)
			return result;
		if (object_pool_reserve(&pool->records, RECORDS_PER_STEP))
			*block = take_locked(pool, arena, NULL, size_bytes);
		return *block ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
	}
	if (arena == ARENA_DRIVER)
		return segment_grow_may_unlock(pool, request, block);

	struct range *range;
	CUresult result = placement_take_large_locked(
		pool, request, own_cache_locked(pool, request), &range);
	if (result == CUDA_SUCCESS)
		*block = block_of(range);
	return result;
}

static void
hand_out_locked(struct pool *pool, struct block *block,
		const struct pool_request *request)
{
	struct arena *arena = &pool->arenas[request->arena];
	uint64_t size_bytes = block->range.size_bytes;
	block->requested_bytes = request->size_bytes;
	block->arena = (uint8_t)request->arena;
	block->tier = (uint8_t)tier_of(request->arena, request->size_bytes);
	block->is_ordered = request->stream.handle != NULL;
	block->is_exported = false;
	block->is_pinned = false;
	block->origin = request->origin;
	hash_insert(&pool->live, &block->range.link, block->range.start);

	arena->used_bytes += size_bytes;
	arena->peak_used_bytes =
		max_u64(arena->peak_used_bytes, arena->used_bytes);
	if (block->tier != TIER_LARGE)
		count_in_chunk_locked(pool, block, true);

	if (block->is_ordered) {
		struct pool_ordered_use *use = &pool->ordered;
		use->used_bytes += request->size_bytes;
		use->peak_used_bytes =
			max_u64(use->peak_used_bytes, use->used_bytes);
		use->peak_reserved_bytes =
			max_u64(use->peak_reserved_bytes,
				arena->held_bytes - pool->plain_vmm_bytes);
	} else if (request->arena == ARENA_VMM) {
		pool->plain_vmm_bytes += size_bytes;
	}
	block->range.epoch =
		count_alloc_locked(pool, request->origin, request->size_bytes);
}

static CUresult
alloc_locked(struct pool *pool, const struct pool_request *request,
	     struct pool_block *out)
{
	if (!pool->context)
		pool->context = request->stream.context;
	if (!request->stream.handle && request->stream.context != pool->context)
		return POOL_NOT_MINE;
	if (request->size_bytes > pool->budget->cap_bytes ||
	    request->size_bytes >= HEAP_LIMIT_BYTES / 2)
		return CUDA_ERROR_OUT_OF_MEMORY;

	uint64_t growth_count = pool->growth_count;
	if (pool->has_floor_to_take)
		floor_take_may_unlock(pool);
	if (!object_pool_reserve(&pool->records, RECORDS_PER_STEP))
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (request->arena == ARENA_DRIVER && !request->is_retry &&
	    tier_of(request->arena, request->size_bytes) == TIER_LARGE)
		segment_note_request_locked(pool, request->size_bytes);

	struct block *block = take_locked(pool, request->arena,
					  own_cache_locked(pool, request),
					  request->size_bytes);
	if (!block) {
		CUresult result = take_slowly_may_unlock(pool, request, &block);
		if (result != CUDA_SUCCESS)
			return result;
	}
	if (growth_count == pool->growth_count)
		pool->stats.hits++;
	hand_out_locked(pool, block, request);
	pool_describe(block, out);
	return CUDA_SUCCESS;
}

__attribute__((flatten)) CUresult
pool_alloc(struct pool *pool, const struct pool_request *request,
	   struct pool_block *block)
{
	pool_lock(pool);
	pool->activity++;
	CUresult result = alloc_locked(pool, request, block);
	pool_unlock(pool);
	return result;
}
