/* stream_cache.h: pending frees, by the stream that they wait for. */
#pragma once

#include "pool/metrics.h"

void free_lists_init(struct free_lists *lists, uint64_t page_bytes);
struct stream_cache *
stream_cache_search_locked(struct pool *pool, const struct stream_ref *stream);

static inline bool
stream_cache_is_at(const struct stream_cache *cache,
		   const struct stream_ref *stream)
{
	return cache && stream_ref_equals(&cache->stream, stream);
}

static inline struct stream_cache *
stream_cache_find_locked(struct pool *pool, const struct stream_ref *stream)
{
	return stream_cache_is_at(pool->streams.last, stream)
		       ? pool->streams.last
		       : stream_cache_search_locked(pool, stream);
}

/* The cache of a request's stream, or NULL. */
static inline struct stream_cache *
stream_cache_of_request_locked(struct pool *pool,
			       const struct pool_request *request)
{
	return request->stream.handle
		       ? stream_cache_find_locked(pool, &request->stream)
		       : NULL;
}

/* Where a backed free range of the vmm arena is pending, or NULL. */
static inline struct stream_cache *
stream_cache_of_range(const struct pool *pool, const struct range *range)
{
	return range->bins == READY_PAGES(pool)
		       ? NULL
		       : CONTAINER_OF(range->bins, struct stream_cache,
				      lists[ARENA_VMM].large);
}

/* Call with the card's free memory, whenever that has been read. */
void stream_caches_note_room_locked(struct pool *pool,
				    uint64_t card_free_bytes);

/* A neighbour that it merges with is no longer covered by its own fence. */
static inline uint64_t
stream_cache_unfences_bytes(const struct stream_cache *cache,
			    const struct range *freed)
{
	const struct bins *large = &cache->lists[ARENA_VMM].large;
	const struct range *neighbours[] = {SHARED_READ(freed->below),
					    freed->above};
	uint64_t bytes = freed->size_bytes;
	for (int i = 0; i < 2 && cache->marks.count > 0; i++)
		if (heap_is_in(neighbours[i], large, UINT64_MAX) &&
		    neighbours[i]->epoch < cache->epoch)
			bytes += neighbours[i]->size_bytes;
	return bytes;
}

/* Memory that the stream has reused is not unfenced. Answers as the next. */
bool stream_cache_recount_unfenced(const struct pool *pool,
				   struct stream_cache *cache,
				   uint64_t added_bytes);

/* Whether a free that adds that much would leave too much unfenced. */
static inline bool
stream_cache_is_due(const struct pool *pool, struct stream_cache *cache,
		    uint64_t added_bytes)
{
	return cache->unfenced_bytes + added_bytes >
		       pool->streams.unfenced_limit_bytes &&
	       stream_cache_recount_unfenced(pool, cache, added_bytes);
}

/* No other thread can name a per-thread stream, so each free sets a fence. */
CUresult stream_cache_fence_own(const struct pool *pool,
				struct stream_cache *cache);

/* These bracket a free that leaves too much unfenced. */
void stream_cache_collect_locked(struct pool *pool, struct stream_cache *cache);
void stream_cache_fence_locked(struct pool *pool, struct stream_cache *cache);

/* Gives the cache, prepared for a free at its epoch. */
CUresult stream_cache_open_locked(struct pool *pool,
				  const struct stream_ref *stream,
				  struct stream_cache **out);
bool stream_cache_has_memory(const struct stream_cache *cache);
void stream_cache_retire_arena_locked(struct pool *pool,
				      struct stream_cache *cache,
				      enum arena_kind arena, uint64_t epoch);

/* The cache's context has died, and its work with it. */
void stream_cache_discard_locked(struct pool *pool, struct stream_cache *cache);

/* The cache of the stream that a block was requested on, or NULL. */
struct stream_cache *stream_cache_of_block_locked(struct pool *pool,
						  const struct block *block);

/* Call after changing a cache that may not be the last one. */
static inline void
stream_cache_count_locked(struct pool *pool, struct stream_cache *cache)
{
	pool->streams.totals = pending_totals_with(pool->streams.totals, cache);
	cache->counted = pending_totals_of(cache);
}

/* As many caches as one request looks at. */
#define POLLS_PER_REQUEST 16

/*
 * Looks at up to `limit` caches, going on from the last call. It never blocks,
 * and returns whether some memory became ready.
 */
bool stream_caches_poll_locked(struct pool *pool, size_t limit);
void stream_caches_drop_empty_locked(struct pool *pool);

/* Fences every free, as cannot be done during a capture. */
void stream_caches_mark_locked(struct pool *pool);

/* Makes ready what no fence can cover, if the device is idle. */
void stream_caches_poll_unfenced_may_unlock(struct pool *pool,
					    uint64_t limit_us);

/* Whether it has waited, and the cache's memory or part of it is ready. */
bool stream_cache_wait_may_unlock(struct pool *pool,
				  struct stream_cache *cache);

/* Waits for one cache, and then for more until that much is ready. */
bool stream_caches_wait_may_unlock(struct pool *pool, uint64_t wanted_bytes);

/* As peers_wait(). */
CUresult stream_caches_wait_context_may_unlock(struct pool *pool,
					       CUcontext context);
