/* The blocks that the driver serves, which are only counted here. */
#include "pool/unpooled.h"

#include "pool/block.h"
#include "pool/floor.h"

struct hash *
pool_lock_unpooled(struct pool *pool)
{
	pool_lock(pool);
	return &pool->unpooled;
}

void
pool_unlock_unpooled(struct pool *pool)
{
	pool_unlock(pool);
}

uint64_t
pool_add_unpooled_may_unlock(struct pool *pool, struct origin origin,
			     uint64_t size_bytes)
{
	block_note_activity_locked(pool);
	uint64_t serial = counters_add(&pool->counters, origin, size_bytes);
	metrics_note_change_locked(pool, size_bytes, true);
	if (pool->floor.is_to_take && origin.route != ROUTE_MANAGED)
		floor_take_here_may_unlock(pool);
	return serial;
}

void
pool_remove_unpooled_locked(struct pool *pool, struct origin origin,
			    uint64_t size_bytes)
{
	block_note_activity_locked(pool);
	counters_remove(&pool->counters, origin, size_bytes);
}

void
pool_restore_unpooled_locked(struct pool *pool, struct origin origin,
			     uint64_t size_bytes)
{
	struct counters *counters = &pool->counters;
	counters_resize(counters, origin, (int64_t)size_bytes);
	counters_note_peak(counters, origin);
	counters->frees--;
	counters->holders[origin.holder].live_blocks++;
	counters->routes[origin.route].live_blocks++;
}

uint64_t
pool_count_unpooled(struct pool *pool, struct origin origin,
		    uint64_t size_bytes, bool is_added)
{
	uint64_t serial = 0;
	pool_lock(pool);
	if (is_added)
		serial = pool_add_unpooled_may_unlock(pool, origin, size_bytes);
	else
		pool_remove_unpooled_locked(pool, origin, size_bytes);
	pool_unlock(pool);
	return serial;
}
