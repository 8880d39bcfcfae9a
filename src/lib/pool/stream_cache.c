/*
 * Stream order. A free records nothing: the fence is set later, when someone
 * else wants the memory. It then covers more work than it has to, never less.
 */
#include "pool/stream_cache.h"

#include <stdlib.h>
#include <string.h>

#include "driver/capture.h"
#include "driver/peers.h"
#include "pool/slab.h"

void
free_lists_init(struct free_lists *lists, uint64_t page_bytes)
{
	bins_init(&lists->medium, 0, true);
	bins_init(&lists->large, page_bytes, true);
	memset(lists->slots, 0, sizeof(lists->slots));
	lists->slot_count = 0;
}

static uint64_t
key_of(const struct stream_ref *stream)
{
	return (uintptr_t)stream->handle * 31 + (uintptr_t)stream->context +
	       (stream->thread_id << 4);
}

struct stream_cache *
stream_cache_search_locked(struct pool *pool, const struct stream_ref *stream)
{
	for (struct hash_link *link =
		     hash_find(&pool->streams.by_stream, key_of(stream));
	     link; link = hash_find_next(link)) {
		struct stream_cache *cache =
			CONTAINER_OF(link, struct stream_cache, link);
		if (stream_cache_is_at(cache, stream))
			return pool->streams.last = cache;
	}
	return NULL;
}

static struct stream_cache *
add_cache_locked(struct pool *pool, const struct stream_ref *stream)
{
	struct stream_cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return NULL;
	cache->stream = *stream;
	cache->fence.context = stream->context;
	cache->epoch = 1;
	free_lists_init(&cache->lists[ARENA_DRIVER], 0);
	free_lists_init(&cache->lists[ARENA_VMM], pool_page_bytes(pool));
	hash_insert(&pool->streams.by_stream, &cache->link, key_of(stream));
	list_append(&pool->streams.all, &cache->in_pool);
	return cache;
}

CUresult
stream_cache_open_locked(struct pool *pool, const struct stream_ref *stream,
			 struct stream_cache **out)
{
	struct stream_cache *cache = stream_cache_find_locked(pool, stream);
	if (!cache)
		cache = add_cache_locked(pool, stream);
	if (!cache)
		return CUDA_ERROR_OUT_OF_MEMORY;

	/* No other thread can name this stream, so its fence is set now. */
	if (stream->thread_id) {
		CUresult result = fence_mark(&cache->fence, stream->handle);
		if (result != CUDA_SUCCESS)
			return result;
		cache->marked_epoch = ++cache->epoch;
		cache->is_fence_final = true;
	}
	*out = cache;
	return CUDA_SUCCESS;
}

bool
stream_cache_has_memory(const struct stream_cache *cache)
{
	size_t count = 0;
	for (int i = 0; i < ARENA_COUNT; i++) {
		const struct free_lists *lists = &cache->lists[i];
		count += lists->slot_count + lists->medium.count +
			 lists->large.count;
	}
	return count > 0;
}

static void
detach_locked(struct pool *pool, struct stream_cache *cache)
{
	if (!cache->is_detached)
		hash_remove(&pool->streams.by_stream, &cache->link);
	cache->is_detached = true;
	if (pool->streams.last == cache)
		pool->streams.last = NULL;
}

static void
drop_locked(struct pool *pool, struct stream_cache *cache)
{
	detach_locked(pool, cache);
	list_remove(&cache->in_pool);
	fence_destroy(&cache->fence);
	free(cache);
}

void
stream_caches_drop_empty_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->streams.all) {
		struct stream_cache *cache = cache_of(link);
		if (cache->waiter_count == 0 && !stream_cache_has_memory(cache))
			drop_locked(pool, cache);
	}
}

void
stream_cache_retire_arena_locked(struct pool *pool, struct stream_cache *cache,
				 enum arena_kind arena, uint64_t epoch)
{
	struct free_lists *lists = &cache->lists[arena];
	struct free_lists *ready = &pool->arenas[arena].ready;
	heap_transfer(&pool->blocks.records, &lists->large, &ready->large,
		      epoch);
	heap_transfer(&pool->blocks.records, &lists->medium, &ready->medium,
		      epoch);
	slab_retire_locked(pool, lists, epoch);
}

static void
retire_locked(struct pool *pool, struct stream_cache *cache, uint64_t epoch)
{
	for (int arena = 0; arena < ARENA_COUNT; arena++)
		stream_cache_retire_arena_locked(pool, cache, arena, epoch);
	if (cache->marked_epoch <= epoch)
		cache->marked_epoch = 0;
}

void
stream_cache_discard_locked(struct pool *pool, struct stream_cache *cache)
{
	retire_locked(pool, cache, UINT64_MAX);
	detach_locked(pool, cache);
	cache->fence.event = NULL;
	if (cache->waiter_count == 0)
		drop_locked(pool, cache);
}

/* A context's fence is not known to cover what its peers do. */
static bool
can_mark(const struct pool *pool, const struct stream_cache *cache)
{
	return cache->is_fence_final || cache->stream.handle ||
	       (!peers_exist(pool->device) && fence_covers_contexts());
}

/* Makes the fence cover everything in the cache. */
static bool
mark_locked(struct pool *pool, struct stream_cache *cache)
{
	if (cache->is_fence_final)
		return true;
	if (!can_mark(pool, cache) ||
	    fence_mark(&cache->fence, cache->stream.handle) != CUDA_SUCCESS)
		return false;
	cache->marked_epoch = cache->epoch++;
	return true;
}

static bool
retire_if_passed_locked(struct pool *pool, struct stream_cache *cache)
{
	if (!cache->marked_epoch || !fence_has_passed(&cache->fence))
		return false;
	retire_locked(pool, cache, cache->marked_epoch);
	return true;
}

bool
stream_caches_poll_locked(struct pool *pool)
{
	if (list_is_empty(&pool->streams.all) || !capture_exclude())
		return false;

	bool has_retired = false;
	LIST_FOR_EACH (link, &pool->streams.all) {
		struct stream_cache *cache = cache_of(link);
		if (stream_cache_has_memory(cache))
			has_retired |= retire_if_passed_locked(pool, cache);
		if (!stream_cache_has_memory(cache)) {
			cache->marked_epoch = 0;
			/* Its stream or its thread may be gone for good. */
			if ((cache->is_detached || cache->is_fence_final) &&
			    cache->waiter_count == 0)
				drop_locked(pool, cache);
		} else if (!cache->marked_epoch && mark_locked(pool, cache)) {
			has_retired |= retire_if_passed_locked(pool, cache);
		}
	}
	capture_allow();
	return has_retired;
}

CUresult
stream_caches_wait_context_may_unlock(struct pool *pool, CUcontext context)
{
	uint64_t clock = pool->paging.clock;
	pool_unlock_for_driver(pool);
	CUresult result = peers_wait(context, pool->device);
	pool_relock(pool);
	if (result == CUDA_SUCCESS && context == pool->context)
		pool->paging.fenced = max_u64(pool->paging.fenced, clock);
	return result;
}

bool
stream_cache_wait_may_unlock(struct pool *pool, struct stream_cache *cache)
{
	uint64_t epoch;
	CUresult result;
	cache->waiter_count++;
	if (mark_locked(pool, cache)) {
		struct fence fence = cache->fence;
		epoch = cache->marked_epoch;
		pool_unlock_for_driver(pool);
		result = fence_wait(&fence);
		pool_relock(pool);
	} else {
		epoch = cache->epoch++;
		result = stream_caches_wait_context_may_unlock(
			pool, cache->stream.context);
	}
	cache->waiter_count--;

	if (result == CUDA_SUCCESS)
		retire_locked(pool, cache, epoch);
	return result == CUDA_SUCCESS;
}

void
stream_caches_wait_may_unlock(struct pool *pool, bool skips_fenced)
{
	/* A cache stays in the list while it is waited for. */
	for (struct list *link = pool->streams.all.next;
	     link != &pool->streams.all; link = link->next) {
		struct stream_cache *cache = cache_of(link);
		if (stream_cache_has_memory(cache) &&
		    !(skips_fenced && can_mark(pool, cache)))
			stream_cache_wait_may_unlock(pool, cache);
	}
}

void
pool_forget_stream(struct pool *pool, const struct stream_ref *stream)
{
	pool_lock(pool);
	struct stream_cache *cache = stream_cache_find_locked(pool, stream);
	if (cache && cache->waiter_count == 0 &&
	    !stream_cache_has_memory(cache)) {
		drop_locked(pool, cache);
	} else if (cache) {
		/* Its work goes on, and its handle may come to mean another. */
		detach_locked(pool, cache);
		if (!capture_includes(stream->handle))
			cache->is_fence_final = mark_locked(pool, cache);
		cache->stream.handle = NULL;
	}
	pool_unlock(pool);
}
