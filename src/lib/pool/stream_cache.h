/* stream_cache.h: pending frees, by the stream that they wait for. */
#pragma once

#include "pool/types.h"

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

/* Never blocks. Returns whether some memory became ready. */
bool stream_caches_poll_locked(struct pool *pool);
void stream_caches_drop_empty_locked(struct pool *pool);

/* These need capture_exclude(). The second waits for the peers too. */
bool stream_cache_wait_may_unlock(struct pool *pool,
				  struct stream_cache *cache);
CUresult stream_caches_wait_context_may_unlock(struct pool *pool,
					       CUcontext context);

/* Waits for every cache, or for those that no fence can cover. */
void stream_caches_wait_may_unlock(struct pool *pool, bool skips_fenced);
