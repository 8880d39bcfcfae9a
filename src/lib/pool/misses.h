/*
 * misses.h: when small blocks should get new pages, although the pool could
 * find memory for them. Finding it takes microseconds and stops every shard.
 */
#pragma once

#include "pool/types.h"

/* A user is still at work until the pool has noted this many others. */
#define MISSES_RECENT_LIMIT 64

/* A thread has used a stream's cache, just now or in its shard. */
static inline void
misses_note_user_locked(struct pool *pool, uintptr_t thread, uint32_t cache_id)
{
	struct misses *misses = &pool->misses;
	struct pool_user *latest = &misses->users[0];
	if (latest->thread != thread && latest->cache_id != cache_id)
		misses->users[1] = *latest;
	*latest = (struct pool_user){thread, cache_id, ++misses->clock};
}

/* Whether two threads are at work on different streams. */
static inline bool
misses_have_rival_locked(const struct pool *pool)
{
	const struct pool_user *other = &pool->misses.users[1];
	return other->thread &&
	       pool->misses.clock - other->clock < MISSES_RECENT_LIMIT;
}

/* What making a stream's pending memory ready would cost, in requests. */
uint64_t misses_price_locked(const struct pool *pool,
			     const struct stream_cache *cache);

/* Call after a miss that was served from memory that the pool had. */
void misses_charge_locked(struct pool *pool, const struct pool_request *request,
			  uint64_t price, bool is_in_view);

bool misses_prefer_growth_locked(struct pool *pool,
				 const struct pool_request *request);
