/* Allocating. It is compiled flat, apart from what a miss needs. */
#include "driver/green.h"
#include "driver/mem.h"
#include "pool/block.h"
#include "pool/chunk.h"
#include "pool/fit.h"
#include "pool/floor.h"
#include "pool/growth.h"
#include "pool/metrics.h"
#include "pool/misses.h"
#include "pool/segment.h"
#include "pool/slab.h"
#include "pool/steady_fit.h"
#include "pool/stream_cache.h"

/* Serves a request from free memory, with no driver call. */
static struct block *
take_locked(struct pool *pool, enum arena_kind arena,
	    struct stream_cache *cache, uint64_t size_bytes)
{
	enum tier tier = block_tier(arena, size_bytes);
	if (tier == TIER_SMALL)
		return slab_take_locked(pool, arena, cache, size_bytes);
	if (tier == TIER_LARGE && arena == ARENA_DRIVER)
		return segment_take_locked(pool, size_bytes);

	size_bytes = round_up(size_bytes, HEAP_UNIT_BYTES);
	if (arena == ARENA_VMM && steady_fit_applies_locked(pool, cache)) {
		struct range *range =
			steady_fit_take_locked(pool, cache, size_bytes);
		return range ? block_of(range) : NULL;
	}
	struct range *best =
		fit_find(cache ? bins_of(&cache->lists[arena], tier) : NULL,
			 bins_of(&pool->arenas[arena].ready, tier), size_bytes);
	if (!best)
		return NULL;
	return block_of(fit_carve(&pool->blocks.records, best, size_bytes));
}

/* A paged segment has an alignment, which only placement.c knows of. */
static bool
is_placed(const struct pool_request *request)
{
	return request->origin.cache == CACHE_PAGED;
}

static CUresult
take_from_new_chunk_may_unlock(struct pool *pool,
			       const struct pool_request *request,
			       struct block **block)
{
	CUresult result = chunk_add_may_unlock(pool, request);
	if (result != CUDA_SUCCESS)
		return result;
	if (object_pool_reserve(&pool->blocks.records, RECORDS_PER_STEP))
		*block = take_locked(pool, request->arena, NULL,
				     request->size_bytes);
	return *block ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult
take_slowly_may_unlock(struct pool *pool, const struct pool_request *request,
		       struct block **block, enum tier *tier)
{
	enum arena_kind arena = request->arena;
	uint64_t size_bytes = request->size_bytes;
	metrics_note_locked(pool);

	/* A cache may go whenever caches are polled or the lock is let go. */
	bool grows = request->may_shard &&
		     misses_prefer_growth_locked(pool, request);
	if (!grows && stream_caches_poll_locked(pool, POLLS_PER_REQUEST) &&
	    !is_placed(request)) {
		*block = take_locked(
			pool, arena,
			stream_cache_of_request_locked(pool, request),
			size_bytes);
		if (*block)
			return CUDA_SUCCESS;
	}

	if (*tier != TIER_LARGE) {
		CUresult result =
			take_from_new_chunk_may_unlock(pool, request, block);
		/* Any gap will do, where the choice is that or a wait. */
		if (result != CUDA_ERROR_OUT_OF_MEMORY || arena != ARENA_VMM ||
		    !request->uses_headroom)
			return result;
		*tier = TIER_LARGE;
	}
	/* Only a poll returns a plain request's memory, so that came first. */
	if (!request->may_shard)
		grows = misses_prefer_growth_locked(pool, request);
	if (arena == ARENA_VMM)
		return growth_take_may_unlock(pool, request, grows, block);

	struct region *region;
	CUresult result = segment_new_region_may_unlock(
		pool, request, REGION_SEGMENT, native_cost_bytes(size_bytes),
		&region);
	if (result == CUDA_SUCCESS)
		*block = block_of(region->first);
	return result;
}

__attribute__((noinline)) static CUresult
serve_miss_may_unlock(struct pool *pool, const struct pool_request *request,
		      struct block **block, enum tier *tier)
{
	uint64_t price = misses_price_locked(
		pool, stream_cache_of_request_locked(pool, request));
	uint64_t held_bytes = pool->arenas[ARENA_VMM].held_bytes;
	CUresult result = take_slowly_may_unlock(pool, request, block, tier);
	if (result == CUDA_SUCCESS &&
	    held_bytes == pool->arenas[ARENA_VMM].held_bytes)
		misses_charge_locked(
			pool, request, price,
			*tier == TIER_LARGE &&
				range_is_in_view(&(*block)->range));
	return result;
}

static CUresult
alloc_may_unlock(struct pool *pool, const struct pool_request *request,
		 struct pool_block *out)
{
	if (!pool->context)
		pool->context = green_owner(request->stream.context);
	if (!request->stream.handle && request->stream.context != pool->context)
		return POOL_NOT_MINE;
	if ((request->size_bytes > pool->budget->cap_bytes &&
	     budget_is_capped(pool->budget) && !request->spills) ||
	    request->size_bytes >= HEAP_LIMIT_BYTES / 2)
		return CUDA_ERROR_OUT_OF_MEMORY;

	uint64_t growth_count = pool->growth_count;
	if (pool->floor.is_to_take)
		floor_take_may_unlock(pool);
	if (!object_pool_reserve(&pool->blocks.records, RECORDS_PER_STEP))
		return CUDA_ERROR_OUT_OF_MEMORY;
	enum tier tier = block_tier(request->arena, request->size_bytes);
	if (request->arena == ARENA_DRIVER && !request->is_retry &&
	    tier == TIER_LARGE)
		segment_note_request_locked(pool, request->size_bytes);

	struct stream_cache *cache =
		stream_cache_of_request_locked(pool, request);
	bool had_cache = cache != NULL;
	if (!cache && request->stream.handle && !request->stream.thread_id)
		stream_cache_open_locked(pool, &request->stream, &cache);
	uint32_t cache_id = cache ? cache->id : 0;
	if (cache)
		misses_note_user_locked(pool, (uintptr_t)pthread_self(),
					cache_id);
	struct block *block = is_placed(request)
				      ? NULL
				      : take_locked(pool, request->arena, cache,
						    request->size_bytes);
	if (!block) {
		CUresult result =
			serve_miss_may_unlock(pool, request, &block, &tier);
		if (result != CUDA_SUCCESS)
			return result;
		cache = stream_cache_of_request_locked(pool, request);
	}
	if (growth_count == pool->growth_count)
		pool->counters.hits++;
	block_make_live_locked(pool, block, request, tier,
			       cache && request->may_shard
				       ? shard_note_request_locked(
						 pool, cache, request->origin)
				       : &pool->blocks.live);
	block->is_reused = had_cache || request->waits;
	block->cache_id = cache_id;
	block_describe(block, out);
	return CUDA_SUCCESS;
}

__attribute__((flatten)) CUresult
pool_alloc(struct pool *pool, const struct pool_request *request,
	   struct pool_block *block)
{
	pool_lock(pool);
	block_note_activity_locked(pool);
	CUresult result = alloc_may_unlock(pool, request, block);
	pool_unlock(pool);
	return result;
}
