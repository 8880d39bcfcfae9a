/*
 * Stream order. Most frees record nothing: the fence is set later, when someone
 * else wants the memory. It then covers more work than it has to, never less.
 * That work may never end, so only a small share of memory is left unfenced.
 */
#include "pool/stream_cache.h"

#include <stdlib.h>
#include <string.h>

#include "driver/capture.h"
#include "driver/peers.h"
#include "pool/metrics.h"
#include "pool/shard.h"
#include "pool/slab.h"
#include "pool/view.h"

/* A cache's unfenced share of the memory that the process could have. */
#define UNFENCED_DIVISOR 64

/* Beyond this many caches, a poll drops the empty ones of live streams too. */
#define KEPT_LIMIT 64

/* More than 1, so that dead streams' caches go faster than new ones come. */
#define POLLS_PER_NEW_CACHE 4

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

static struct stream_cache *
make_last_locked(struct pool *pool, struct stream_cache *cache)
{
	if (pool->streams.last)
		stream_cache_count_locked(pool, pool->streams.last);
	return pool->streams.last = cache;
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
			return make_last_locked(pool, cache);
	}
	return NULL;
}

struct stream_cache *
stream_cache_of_block_locked(struct pool *pool, const struct block *block)
{
	struct hash_link *link =
		hash_find(&pool->streams.by_id, block->cache_id);
	struct stream_cache *cache =
		link ? CONTAINER_OF(link, struct stream_cache, id_link) : NULL;
	return cache && cache->id != UINT32_MAX && !cache->stream.thread_id
		       ? make_last_locked(pool, cache)
		       : NULL;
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

/* Its stream may have reused the memory, and still be using a view. */
static bool
needs_fence(const struct stream_cache *cache)
{
	return stream_cache_has_memory(cache) ||
	       !list_is_empty(&cache->view_uses);
}

static void
detach_locked(struct pool *pool, struct stream_cache *cache)
{
	if (!cache->is_detached) {
		hash_remove(&pool->streams.by_stream, &cache->link);
		hash_remove(&pool->streams.by_id, &cache->id_link);
	}
	cache->is_detached = true;
	if (cache->shard)
		shard_unbind_locked(pool, cache->shard);
	if (pool->streams.last == cache)
		make_last_locked(pool, NULL);
}

static void
drop_locked(struct pool *pool, struct stream_cache *cache)
{
	detach_locked(pool, cache);
	if (pool->streams.next_polled == &cache->in_pool)
		pool->streams.next_polled = cache->in_pool.next;
	list_remove(&cache->in_pool);
	pool->streams.count--;
	marks_destroy(&cache->marks);
	free(cache);
}

void
stream_caches_drop_empty_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->streams.all) {
		struct stream_cache *cache = cache_of(link);
		if (cache->waiter_count == 0 && !needs_fence(cache))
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
	stream_cache_count_locked(pool, cache);
}

static void
retire_locked(struct pool *pool, struct stream_cache *cache, uint64_t epoch)
{
	for (int arena = 0; arena < ARENA_COUNT; arena++)
		stream_cache_retire_arena_locked(pool, cache, arena, epoch);
	views_retire_locked(pool, cache, epoch);
	marks_drop_to(&cache->marks, epoch);
}

void
stream_cache_discard_locked(struct pool *pool, struct stream_cache *cache)
{
	retire_locked(pool, cache, UINT64_MAX);
	detach_locked(pool, cache);
	cache->marks = (struct marks){0};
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

/* Makes the fences cover everything in the cache. */
static bool
mark_locked(struct pool *pool, struct stream_cache *cache)
{
	if (cache->is_fence_final)
		return true;
	if (!can_mark(pool, cache) ||
	    marks_set(&cache->marks, cache->stream.handle, cache->epoch,
		      false) != CUDA_SUCCESS)
		return false;
	cache->epoch++;
	cache->unfenced_bytes = 0;
	return true;
}

static bool
retire_if_passed_locked(struct pool *pool, struct stream_cache *cache)
{
	uint64_t epoch = cache->is_fence_final && cache->marks.count == 0
				 ? cache->epoch
				 : marks_passed_epoch(&cache->marks);
	if (epoch > 0)
		retire_locked(pool, cache, epoch);
	return epoch > 0;
}

bool
stream_cache_recount_unfenced(const struct pool *pool,
			      struct stream_cache *cache, uint64_t added_bytes)
{
	uint64_t most_bytes = pending_totals_of(cache).bytes;
	for (int i = 0; i < ARENA_COUNT; i++)
		most_bytes += cache->lists[i].slot_count * SMALL_LIMIT_BYTES;
	cache->unfenced_bytes = min_u64(cache->unfenced_bytes, most_bytes);
	return cache->unfenced_bytes + added_bytes >
	       pool->streams.unfenced_limit_bytes;
}

void
stream_caches_note_room_locked(struct pool *pool, uint64_t card_free_bytes)
{
	pool->streams.unfenced_limit_bytes =
		(pool->budget->charged_bytes +
		 min_u64(card_free_bytes, pool_allowed_bytes(pool))) /
		UNFENCED_DIVISOR;
}

static bool
has_caught_up(const struct stream_ref *stream)
{
	if (!stream->handle || !capture_exclude())
		return false;
	CUresult result = CONTEXT_CALL(stream->context,
				       driver.stream_query(stream->handle));
	capture_allow();
	return result == CUDA_SUCCESS;
}

/*
 * Finished frees must not merge with one that is behind unfinished work. With
 * no such work they stay, since merging them keeps the pool tighter.
 */
void
stream_cache_collect_locked(struct pool *pool, struct stream_cache *cache)
{
	if (cache->marks.count > 0 && !cache->stream.thread_id &&
	    !has_caught_up(&cache->stream))
		retire_if_passed_locked(pool, cache);
}

void
stream_cache_fence_locked(struct pool *pool, struct stream_cache *cache)
{
	if (capture_exclude()) {
		mark_locked(pool, cache);
		capture_allow();
	}
}

/* Its stream or its thread may be gone for good. */
static bool
may_be_orphan(const struct stream_cache *cache)
{
	return cache->is_detached || cache->is_fence_final;
}

static bool
poll_locked(struct pool *pool, struct stream_cache *cache)
{
	bool has_retired =
		needs_fence(cache) && retire_if_passed_locked(pool, cache);
	if (needs_fence(cache) && cache->marks.count == 0 &&
	    mark_locked(pool, cache))
		has_retired |= retire_if_passed_locked(pool, cache);
	/* A waiter may have ranges out, and put them back behind the fences. */
	if (!needs_fence(cache) && cache->waiter_count == 0) {
		marks_drop_to(&cache->marks, UINT64_MAX);
		cache->unfenced_bytes = 0;
		if (may_be_orphan(cache) || pool->streams.count > KEPT_LIMIT)
			drop_locked(pool, cache);
	}
	return has_retired;
}

static bool
poll_next_locked(struct pool *pool, size_t limit, bool takes_only_orphans)
{
	struct stream_caches *streams = &pool->streams;
	if (streams->count == 0 || !capture_exclude())
		return false;

	bool has_retired = false;
	for (size_t left = min_u64(limit, streams->count); left > 0; left--) {
		if (!streams->next_polled ||
		    streams->next_polled == &streams->all)
			streams->next_polled = streams->all.next;
		struct stream_cache *cache = cache_of(streams->next_polled);
		streams->next_polled = cache->in_pool.next;
		if (!takes_only_orphans || may_be_orphan(cache))
			has_retired |= poll_locked(pool, cache);
	}
	capture_allow();
	return has_retired;
}

bool
stream_caches_poll_locked(struct pool *pool, size_t limit)
{
	return poll_next_locked(pool, limit, false);
}

void
stream_caches_mark_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->streams.all) {
		struct stream_cache *cache = cache_of(link);
		if (cache->unfenced_bytes > 0 && stream_cache_has_memory(cache))
			stream_cache_fence_locked(pool, cache);
	}
}

static struct stream_cache *
add_cache_locked(struct pool *pool, const struct stream_ref *stream)
{
	struct stream_caches *streams = &pool->streams;
	if (streams->count >= POLLS_PER_REQUEST)
		poll_next_locked(pool, POLLS_PER_NEW_CACHE, true);
	struct stream_cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return NULL;
	cache->stream = *stream;
	cache->marks.context = stream->context;
	cache->epoch = 1;
	list_init(&cache->view_uses);
	/* When the ids run out, the last one stands for an unknown cache. */
	streams->last_id += streams->last_id < UINT32_MAX;
	cache->id = streams->last_id;
	free_lists_init(&cache->lists[ARENA_DRIVER], 0);
	free_lists_init(&cache->lists[ARENA_VMM], pool_page_bytes(pool));
	hash_insert(&streams->by_stream, &cache->link, key_of(stream));
	hash_insert(&streams->by_id, &cache->id_link, cache->id);
	list_append(&streams->all, &cache->in_pool);
	streams->count++;
	return make_last_locked(pool, cache);
}

CUresult
stream_cache_fence_own(const struct pool *pool, struct stream_cache *cache)
{
	bool is_small =
		cache->unfenced_bytes <= pool->streams.unfenced_limit_bytes;
	CUresult result = marks_set(&cache->marks, cache->stream.handle,
				    cache->epoch + 1, is_small);
	if (result != CUDA_SUCCESS)
		return result;
	cache->epoch++;
	if (!is_small)
		cache->unfenced_bytes = 0;
	cache->is_fence_final = true;
	return CUDA_SUCCESS;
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

	CUresult result = stream->thread_id
				  ? stream_cache_fence_own(pool, cache)
				  : CUDA_SUCCESS;
	if (result == CUDA_SUCCESS)
		*out = cache;
	return result;
}

void
stream_caches_poll_unfenced_may_unlock(struct pool *pool, uint64_t limit_us)
{
	/* A cache stays in the list while it has a waiter. */
	for (struct list *link = pool->streams.all.next;
	     link != &pool->streams.all; link = link->next) {
		struct stream_cache *cache = cache_of(link);
		if (!needs_fence(cache) || can_mark(pool, cache))
			continue;
		uint64_t epoch = cache->epoch++;
		CUcontext context = cache->stream.context;
		cache->waiter_count++;
		pool_unlock_for_driver(pool);
		bool has_finished =
			peers_finish_within(context, pool->device, limit_us);
		pool_relock(pool);
		cache->waiter_count--;
		if (has_finished)
			retire_locked(pool, cache, epoch);
	}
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

/* Only the oldest fence is awaited, since later work may never end. */
bool
stream_cache_wait_may_unlock(struct pool *pool, struct stream_cache *cache)
{
	if (cache->marks.count == 0 && cache->is_fence_final)
		return retire_if_passed_locked(pool, cache);
	if (cache->marks.count == 0)
		stream_cache_fence_locked(pool, cache);
	uint64_t epoch;
	CUresult result;
	cache->waiter_count++;
	if (cache->marks.count > 0) {
		struct fence fence = marks_fence(&cache->marks, 0);
		epoch = cache->marks.epochs[0];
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

bool
stream_caches_wait_may_unlock(struct pool *pool, uint64_t wanted_bytes)
{
	bool has_waited = false;
	for (struct list *link = pool->streams.all.next;
	     link != &pool->streams.all; link = link->next) {
		struct stream_cache *cache = cache_of(link);
		for (unsigned left = cache->marks.count + 1;
		     left > 0 && stream_cache_has_memory(cache); left--) {
			if (has_waited &&
			    metrics_ready_bytes_locked(pool) >= wanted_bytes)
				return true;
			has_waited |= stream_cache_wait_may_unlock(pool, cache);
		}
	}
	return has_waited;
}

void
pool_forget_stream(struct pool *pool, const struct stream_ref *stream)
{
	pool_lock(pool);
	struct stream_cache *cache = stream_cache_find_locked(pool, stream);
	if (cache && cache->waiter_count == 0 && !needs_fence(cache)) {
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
