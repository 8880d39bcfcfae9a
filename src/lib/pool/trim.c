/* Giving memory back in a trim, which goes in short steps. */
#include "pool/trim.h"

#include <assert.h>

#include "base/clock.h"
#include "driver/peers.h"
#include "pool/block.h"
#include "pool/check.h"
#include "pool/chunk.h"
#include "pool/compact.h"
#include "pool/evict.h"
#include "pool/floor.h"
#include "pool/metrics.h"
#include "pool/pages.h"
#include "pool/segment.h"
#include "pool/slab.h"
#include "pool/stream_cache.h"
#include "pool/view.h"

#define IDLE_POLL_US 100

static void
sleep_may_unlock(struct pool *pool, uint64_t duration_us)
{
	pool_unlock_for_driver(pool);
	clock_sleep_us(duration_us);
	pool_relock(pool);
}

bool
trim_poll_until_idle_may_unlock(struct pool *pool)
{
	CUcontext context = pool->context;
	pool_unlock_for_driver(pool);
	bool is_idle = !context || peers_poll_until_idle(context, pool->device,
							 IDLE_LIMIT_US);
	pool_relock(pool);
	return is_idle;
}

bool
pool_poll_until_idle(struct pool *pool)
{
	pool_lock(pool);
	stream_caches_poll_locked(pool, SIZE_MAX);
	bool is_idle = trim_poll_until_idle_may_unlock(pool);
	if (is_idle)
		stream_caches_poll_unfenced_may_unlock(pool, IDLE_LIMIT_US);
	pool_unlock(pool);
	return is_idle;
}

void
pool_wait_for_frees(struct pool *pool)
{
	pool_lock(pool);
	block_note_activity_locked(pool);
	stream_caches_wait_may_unlock(pool, UINT64_MAX);
	pool_unlock(pool);
}

static bool
purge_locked(struct pool *pool)
{
	bool has_purged = slab_purge_locked(pool);
	return chunk_purge_vmm_locked(pool) || has_purged;
}

/*
 * The driver's free may wait for the device. The work that it waits for may
 * itself be waiting for the job's next call.
 */
static bool
trim_segment_may_unlock(struct pass *pass, uint64_t floor_bytes)
{
	/* At idle, cached segments go even if the floor must be refilled. */
	struct pool *pool = pass->pool;
	bool is_over = pool->budget->charged_bytes > floor_bytes;
	if ((!is_over && pass->options->is_urgent) ||
	    !segment_next_spare_locked(pool, is_over))
		return false;
	pass->has_met_work = !pass->options->may_wait &&
			     !trim_poll_until_idle_may_unlock(pool);
	return !pass->has_met_work && segment_release_may_unlock(pool, is_over);
}

static uint64_t
needed_bytes_of(const struct pass *pass)
{
	uint64_t bytes = pass->options->needed_bytes;
	return bytes > 0 ? pool_lean_bytes(bytes) : 0;
}

static void
give_back_may_unlock(struct pass *pass, uint64_t floor_bytes)
{
	struct pool *pool = pass->pool;
	while (trim_segment_may_unlock(pass, floor_bytes))
		if (!pass_yield_may_unlock(pass))
			return;

	uint64_t page_bytes = pool_page_bytes(pool);
	if (pool->floor.arena != ARENA_VMM)
		floor_bytes = 0;
	floor_bytes = max_u64(floor_bytes, needed_bytes_of(pass));
	for (;;) {
		uint64_t surplus_bytes = sub_saturating(
			pool->budget->charged_bytes, floor_bytes);
		if (!pages_release_may_unlock(
			    pool, min_u64(round_down(surplus_bytes, page_bytes),
					  max_u64(STEP_BYTES, page_bytes))) ||
		    !pass_yield_may_unlock(pass))
			return;
	}
}

static bool
has_pending_frees_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->streams.all)
		if (stream_cache_has_memory(cache_of(link)))
			return true;
	return false;
}

static void
trim_urgently_may_unlock(struct pass *pass, uint64_t floor_bytes)
{
	/* Even collecting frees would change a layout that has settled. */
	struct pool *pool = pass->pool;
	const struct arena *segments = &pool->arenas[ARENA_DRIVER];
	if (pool->budget->charged_bytes <= needed_bytes_of(pass) &&
	    segments->held_bytes == segments->used_bytes)
		return;

	/* A fence that has only just been set needs a moment to pass. */
	stream_caches_poll_locked(pool, SIZE_MAX);
	for (int us = 0; us < IDLE_LIMIT_US && has_pending_frees_locked(pool);
	     us += IDLE_POLL_US) {
		sleep_may_unlock(pool, IDLE_POLL_US);
		stream_caches_poll_locked(pool, SIZE_MAX);
	}
	if (pool->budget->charged_bytes > floor_bytes) {
		purge_locked(pool);
		give_back_may_unlock(pass, floor_bytes);
	}
}

static void
trim_fully_may_unlock(struct pass *pass, uint64_t floor_bytes)
{
	struct pool *pool = pass->pool;
	metrics_note_locked(pool);
	stream_caches_poll_locked(pool, SIZE_MAX);
	stream_caches_drop_empty_locked(pool);
	purge_locked(pool);
	give_back_may_unlock(pass, floor_bytes);
	if (!pass->is_stopped && pass->options->keeps_floor &&
	    pool->floor.bytes > 0)
		floor_refill_may_unlock(pass);
	if (!pass->is_stopped) {
		views_prune_may_unlock(pool, 0);
		pages_drop_empty_ranges_locked(pool);
		if (!pass->has_met_work && !has_pending_frees_locked(pool))
			pool->trimmed_activity = pass->activity;
	}
	pool->counters.passes += pass->has_changed;
}

bool
pool_trim(struct pool *pool, const struct pool_trim *options)
{
	pool_lock(pool);
	struct pass pass = {pool, options, .activity = pool->blocks.activity};
	uint64_t floor_bytes =
		options->keeps_floor ? pool_floor_bytes(pool) : 0;
	if (options->is_urgent)
		trim_urgently_may_unlock(&pass, floor_bytes);
	else
		trim_fully_may_unlock(&pass, floor_bytes);
	block_note_trim_locked(pool, block_ordered_reserved_bytes(pool));
	assert(!check_pool_locked(pool));
	pool_unlock(pool);
	return pass.has_changed;
}

bool
pool_needs_trim(struct pool *pool)
{
	pool_lock(pool);
	bool is_over = budget_is_capped(pool->budget) &&
		       pool->budget->charged_bytes >
			       budget_allowance_bytes(pool->budget);
	bool needs_trim =
		((pool->blocks.activity != pool->trimmed_activity || is_over) &&
		 (metrics_free_bytes_locked(pool) >
			  metrics_stranded_bytes_locked(pool) ||
		  has_pending_frees_locked(pool))) ||
		floor_refill_bytes(pool) > 0;
	pool_unlock(pool);
	return needs_trim;
}

bool
trim_collect_frees_locked(struct pool *pool)
{
	bool has_retired = stream_caches_poll_locked(pool, SIZE_MAX);
	has_retired |= evict_leftovers_locked(pool);
	return purge_locked(pool) || has_retired;
}

void
pool_trim_ordered(struct pool *pool, uint64_t kept_bytes)
{
	pool_lock(pool);
	block_note_activity_locked(pool);
	/* After a synchronisation, a fence that is set now passes at once. */
	if (!trim_collect_frees_locked(pool) &&
	    !list_is_empty(&pool->streams.all)) {
		sleep_may_unlock(pool, 200);
		block_note_activity_locked(pool);
		trim_collect_frees_locked(pool);
	}

	block_note_trim_locked(pool, kept_bytes);
	uint64_t reserved_bytes = block_ordered_reserved_bytes(pool);
	uint64_t surplus_bytes =
		min_u64(sub_saturating(reserved_bytes, kept_bytes),
			sub_saturating(pool->budget->charged_bytes,
				       pool_floor_bytes(pool)));
	pages_release_may_unlock(
		pool, round_down(surplus_bytes, pool_page_bytes(pool)));
	pool_unlock(pool);
}

void
pool_release_free_pages(struct pool *pool)
{
	pool_lock(pool);
	if (pool_is_paging(pool))
		pages_release_may_unlock(
			pool,
			round_down(sub_saturating(pool->budget->charged_bytes,
						  pool_floor_bytes(pool)),
				   pool_page_bytes(pool)));
	pool_unlock(pool);
}
