#include "pool/cache_trim.h"

#include <stdlib.h>

#include "base/clock.h"
#include "driver/peers.h"
#include "pool/check.h"
#include "pool/compact.h"
#include "pool/evict.h"
#include "pool/metrics.h"
#include "pool/segment_pages.h"
#include "pool/stream_cache.h"
#include "pool/trim.h"

/* How long the device may take, when a neighbour needs the memory. */
#define URGENT_LIMIT_US 100000

uint64_t
cache_unfenced_bytes_locked(struct pool *pool)
{
	return evict_count_locked(pool, pool->paging.clock) -
	       evict_count_locked(pool, pool->paging.fenced) +
	       evict_count_spilled_locked(pool, pool->paging.clock) -
	       evict_count_spilled_locked(pool, pool->paging.fenced) +
	       pool->paging.leftovers.free_bytes;
}

bool
cache_poll_may_unlock(struct pool *pool, uint64_t limit_us)
{
	CUcontext context = pool->context;
	uint64_t clock = pool->paging.clock;
	pool_unlock_for_driver(pool);
	bool has_passed =
		context && peers_finish_within(context, pool->device, limit_us);
	pool_relock(pool);
	if (has_passed)
		pool->paging.fenced = max_u64(pool->paging.fenced, clock);
	return has_passed;
}

bool
cache_wait_may_unlock(struct pool *pool)
{
	return pool->context && stream_caches_wait_context_may_unlock(
					pool, pool->context) == CUDA_SUCCESS;
}

static bool
fence_may_unlock(struct pool *pool, const struct pool_cache_trim *options)
{
	if (options->trim.may_wait)
		return cache_wait_may_unlock(pool);
	return cache_poll_may_unlock(pool, options->trim.is_urgent
						   ? URGENT_LIMIT_US
						   : IDLE_LIMIT_US);
}

static uint64_t
surplus_bytes(const struct pool *pool, const struct pool_trim *options)
{
	uint64_t floor_bytes =
		options->keeps_floor ? pool_floor_bytes(pool) : 0;
	return round_down(
		sub_saturating(pool->budget->charged_bytes, floor_bytes),
		pool_page_bytes(pool));
}

/* Returns whether it went on to the end. */
static bool
evict_in_steps_may_unlock(struct pass *pass, uint64_t latest, uint64_t *bytes)
{
	struct pool *pool = pass->pool;
	struct free_runs runs;
	evict_list_locked(pool, latest, &runs);
	while (runs.count > 0 && surplus_bytes(pool, pass->options) > 0) {
		uint64_t step_bytes = evict_oldest_locked(
			pool, &runs,
			min_u64(surplus_bytes(pool, pass->options),
				STEP_BYTES));
		if (step_bytes == 0)
			break;
		pool->tensors.stats.reclaims += *bytes == 0;
		pool->tensors.stats.reclaimed_bytes += step_bytes;
		*bytes += step_bytes;

		uint64_t version = pool->paging.version;
		if (!pass_yield_may_unlock(pass))
			break;
		if (version == pool->paging.version)
			continue;
		pass->is_stopped = !pass->options->is_urgent;
		if (pass->is_stopped)
			break;
		free(runs.items);
		evict_list_locked(pool, latest, &runs);
	}
	free(runs.items);
	return !pass->is_stopped;
}

static bool
trim_may_unlock(struct pool *pool, const struct pool_cache_trim *options,
		uint64_t *bytes)
{
	uint64_t latest = pool->paging.clock;
	if (options->freed_by_ms < latest / STAMPS_PER_MS)
		latest = options->freed_by_ms * STAMPS_PER_MS;
	if (!pool_is_paging(pool) || surplus_bytes(pool, &options->trim) == 0 ||
	    (evict_count_locked(pool, latest) == 0 &&
	     pool->paging.leftovers.count == 0))
		return true;

	uint64_t version = pool->paging.version;
	bool is_fenced = fence_may_unlock(pool, options);
	if (!options->trim.is_urgent &&
	    (!is_fenced ||
	     (options->is_quiet && version != pool->paging.version)))
		return false;
	metrics_note_locked(pool);
	evict_leftovers_locked(pool);
	struct pass pass = {pool, &options->trim,
			    .activity = pool->blocks.activity};
	bool is_done = evict_in_steps_may_unlock(
		&pass, min_u64(latest, pool->paging.fenced), bytes);
	pool->counters.passes += pass.has_changed;
	assert(!check_pool_locked(pool));
	return is_done && is_fenced;
}

bool
pool_trim_cache(struct pool *pool, const struct pool_cache_trim *options,
		uint64_t *bytes)
{
	pool_lock(pool);
	*bytes = 0;
	bool is_done = trim_may_unlock(pool, options, bytes);
	pool_unlock(pool);
	return is_done;
}

void
pool_watch_cache(struct pool *pool, struct pool_cache *cache)
{
	*cache = (struct pool_cache){0};
	pool_lock(pool);
	paging_set_time_locked(pool, clock_now_ms());
	const struct tensor_table *table = &pool->tensors;
	if (table->is_paged)
		*cache = (struct pool_cache){table->traffic,
					     tensor_table_held_bytes(table),
					     tensor_table_free_bytes(table)};
	cache->free_bytes += pool->paging.leftovers.free_bytes;
	pool_unlock(pool);
}

uint64_t
pool_evictable_bytes(struct pool *pool)
{
	pool_lock(pool);
	uint64_t bytes = evict_count_locked(pool, pool->paging.clock);
	pool_unlock(pool);
	return bytes;
}

uint64_t
pool_read_absent_bytes(struct pool *pool)
{
	pool_lock(pool);
	uint64_t bytes = pool_absent_bytes(pool);
	pool_unlock(pool);
	return bytes;
}
