/* The blocks that the driver serves, which are only counted here. */
#include "pool/unpooled.h"

#include "pool/block.h"
#include "pool/floor.h"

uint64_t
pool_count_unpooled(struct pool *pool, struct origin origin,
		    uint64_t size_bytes, bool is_added)
{
	uint64_t serial = 0;
	pool_lock(pool);
	block_note_activity_locked(pool);
	if (is_added) {
		serial = counters_add(&pool->counters, origin, size_bytes);
		metrics_note_change_locked(pool, size_bytes, true);
		if (pool->floor.is_to_take && origin.route != ROUTE_MANAGED)
			floor_take_here_may_unlock(pool);
	} else {
		counters_remove(&pool->counters, origin, size_bytes);
	}
	pool_unlock(pool);
	return serial;
}
