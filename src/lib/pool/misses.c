/*
 * A miss makes pending memory ready, and a shard then needs the pool's lock to
 * get each range back. So later requests pay for a miss, and past an allowance
 * the pool grows instead. It does so at once where threads would swap memory.
 */
#include "pool/misses.h"

#include "pool/backing.h"

#define REQUESTS_PER_RANGE UINT64_C(8192)
#define RANGES_PER_VIEW 32 /* What finding or mapping one costs. */
#define ALLOWED_RANGES 16384

/* Larger blocks never make the pool grow for speed. */
#define SMALL_BLOCK_BYTES (32 * MIB)

/* It grows so by up to half of its peak, or by this much. */
#define LEAST_GROWTH_BYTES (128 * MIB)

uint64_t
misses_price_locked(const struct pool *pool, const struct stream_cache *cache)
{
	if (!cache || !cache->shard)
		return 0;
	const struct free_lists *lists = &cache->lists[ARENA_VMM];
	return (lists->large.count + lists->slot_count) *
	       (uint64_t)__builtin_popcount(pool->shards.bound_map) *
	       REQUESTS_PER_RANGE;
}

void
misses_charge_locked(struct pool *pool, const struct pool_request *request,
		     uint64_t price, bool is_in_view)
{
	if (is_in_view)
		price += RANGES_PER_VIEW * REQUESTS_PER_RANGE;
	if (request->size_bytes < SMALL_BLOCK_BYTES)
		pool->misses.paid_until =
			max_u64(pool->misses.paid_until,
				pool->counters.total.allocations) +
			price;
}

bool
misses_prefer_growth_locked(struct pool *pool,
			    const struct pool_request *request)
{
	if (request->arena != ARENA_VMM ||
	    request->size_bytes >= SMALL_BLOCK_BYTES)
		return false;
	const struct arena *arena = &pool->arenas[ARENA_VMM];
	uint64_t bytes = round_up(request->size_bytes, pool_page_bytes(pool));
	uint64_t most_bytes =
		arena->peak_used_bytes +
		max_u64(arena->peak_used_bytes / 2, LEAST_GROWTH_BYTES);
	bool is_spent = pool->misses.paid_until >
			pool->counters.total.allocations +
				ALLOWED_RANGES * REQUESTS_PER_RANGE;
	return (is_spent ||
		(request->may_shard && misses_have_rival_locked(pool))) &&
	       arena->held_bytes + bytes <= most_bytes &&
	       backing_has_room(pool, request, bytes, false);
}
