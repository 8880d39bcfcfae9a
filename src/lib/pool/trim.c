/*
 * Giving memory back: in a trim, which goes in short steps and stops when the
 * job calls; or step by step, for a request that was refused.
 */
#include <assert.h>

#include "base/clock.h"
#include "driver/capture.h"
#include "driver/peers.h"
#include "pool/block.h"
#include "pool/cache_trim.h"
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

/* How long an idle device may take to pass a fence. */
#define IDLE_LIMIT_US 2000
#define IDLE_POLL_US 100

/* Another thread's release waits for the device, perhaps for this thread. */
#define RELEASE_WAIT_LIMIT_MS 10000

static void
sleep_may_unlock(struct pool *pool, uint64_t duration_us)
{
	pool_unlock_for_driver(pool);
	clock_sleep_us(duration_us);
	pool_relock(pool);
}

static bool
poll_until_idle_may_unlock(struct pool *pool)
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
	stream_caches_poll_locked(pool);
	bool is_idle = poll_until_idle_may_unlock(pool);
	if (is_idle)
		stream_caches_wait_may_unlock(pool, true);
	pool_unlock(pool);
	return is_idle;
}

void
pool_wait_for_frees(struct pool *pool)
{
	pool_lock(pool);
	block_note_activity_locked(pool);
	stream_caches_wait_may_unlock(pool, false);
	pool_unlock(pool);
}

static bool
purge_locked(struct pool *pool)
{
	bool has_purged = slab_purge_locked(pool);
	return chunk_purge_vmm_locked(pool) || has_purged;
}

/*
 * The driver's free waits for the device, with captures locked out. The work
 * that it waits for may itself be waiting for the job's next call.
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
	pass->has_met_work =
		!pass->options->may_wait && !poll_until_idle_may_unlock(pool);
	return !pass->has_met_work && segment_release_may_unlock(pool, is_over);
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
	for (;;) {
		uint64_t surplus_bytes = sub_saturating(
			pool->budget->charged_bytes, floor_bytes);
		if (!pages_release_locked(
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
	/* A fence that has only just been set needs a moment to pass. */
	struct pool *pool = pass->pool;
	stream_caches_poll_locked(pool);
	for (int us = 0; us < IDLE_LIMIT_US && has_pending_frees_locked(pool);
	     us += IDLE_POLL_US) {
		sleep_may_unlock(pool, IDLE_POLL_US);
		stream_caches_poll_locked(pool);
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
	stream_caches_poll_locked(pool);
	stream_caches_drop_empty_locked(pool);
	purge_locked(pool);
	give_back_may_unlock(pass, floor_bytes);
	if (!pass->is_stopped && pass->options->keeps_floor &&
	    pool->floor.bytes > 0)
		floor_refill_may_unlock(pass);
	if (!pass->is_stopped) {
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
	assert(!check_pool_locked(pool));
	pool_unlock(pool);
	return pass.has_changed;
}

bool
pool_needs_trim(struct pool *pool)
{
	pool_lock(pool);
	bool is_over = pool->budget->charged_bytes >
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

/* Makes the memory of finished frees as large as it can be. */
static bool
collect_frees_locked(struct pool *pool)
{
	bool has_retired = stream_caches_poll_locked(pool);
	has_retired |= evict_leftovers_locked(pool);
	return purge_locked(pool) || has_retired;
}

static uint64_t
release_segments_may_unlock(struct pool *pool, uint64_t wanted_bytes)
{
	if (!capture_exclude())
		return 0;
	uint64_t released_bytes = 0;
	for (uint64_t bytes = 1; bytes > 0 && released_bytes < wanted_bytes;
	     released_bytes += bytes)
		bytes = segment_release_may_unlock(pool, true);
	capture_allow();
	return released_bytes;
}

static uint64_t
pending_bytes(const struct stream_cache *cache)
{
	uint64_t bytes = 0;
	for (int i = 0; i < ARENA_COUNT; i++)
		bytes += cache->lists[i].large.free_bytes +
			 cache->lists[i].medium.free_bytes +
			 cache->lists[i].slot_count;
	return bytes;
}

/*
 * The requester's own stream comes first: its block could not be used before
 * that work ends anyway, while another stream may run for ever.
 */
static bool
wait_for_stream_may_unlock(struct pool *pool, const struct stream_ref *stream)
{
	struct stream_cache *chosen =
		stream->handle ? stream_cache_find_locked(pool, stream) : NULL;
	if (!chosen || !stream_cache_has_memory(chosen)) {
		chosen = NULL;
		LIST_FOR_EACH (link, &pool->streams.all) {
			struct stream_cache *cache = cache_of(link);
			if (pending_bytes(cache) >
			    (chosen ? pending_bytes(chosen) : 0))
				chosen = cache;
		}
	}
	if (!chosen || !capture_exclude())
		return false;
	bool has_waited = stream_cache_wait_may_unlock(pool, chosen);
	capture_allow();
	return has_waited;
}

static bool
wait_for_tensors_may_unlock(struct pool *pool)
{
	if (cache_unfenced_bytes_locked(pool) == 0 || !capture_exclude())
		return false;
	pool->paging.counts.waits++;
	bool has_waited = cache_wait_may_unlock(pool);
	capture_allow();
	evict_leftovers_locked(pool);
	return has_waited;
}

static bool
wait_for_releases_may_unlock(struct pool *pool)
{
	uint64_t begun = pool->segments.releases_begun;
	if (pool->segments.releases_ended == begun)
		return false;
	uint64_t deadline_ms = clock_now_ms() + RELEASE_WAIT_LIMIT_MS;
	while (pool->segments.releases_ended < begun &&
	       clock_now_ms() < deadline_ms)
		sleep_may_unlock(pool, 100);
	return pool->segments.releases_ended >= begun;
}

bool
pool_reclaim_step(struct pool *pool, enum pool_step step,
		  const struct stream_ref *stream, uint64_t *wanted_bytes)
{
	uint64_t released_bytes = 0;
	bool has_gained = false;
	pool_lock(pool);
	block_note_activity_locked(pool);
	if (step == POOL_COLLECT_FREES)
		has_gained = collect_frees_locked(pool);
	else if (step == POOL_RELEASE_PAGES)
		released_bytes = pages_release_locked(pool, *wanted_bytes);
	else if (step == POOL_RELEASE_SEGMENTS)
		released_bytes =
			release_segments_may_unlock(pool, *wanted_bytes);
	else if (step == POOL_EVICT_PAGES)
		released_bytes = evict_locked(pool, *wanted_bytes, 0);
	else if (step == POOL_WAIT_FOR_TENSORS)
		has_gained = wait_for_tensors_may_unlock(pool);
	else if (step == POOL_WAIT_FOR_STREAM)
		has_gained = wait_for_stream_may_unlock(pool, stream);
	else
		has_gained = wait_for_releases_may_unlock(pool);
	pool_unlock(pool);
	*wanted_bytes = sub_saturating(*wanted_bytes, released_bytes);
	return has_gained || released_bytes > 0;
}

/* What a capture would put out of reach, since freeing it takes a wait. */
static uint64_t
locked_in_bytes_locked(const struct pool *pool)
{
	uint64_t bytes =
		pool->segments.cached_bytes + pool->segments.floor_bytes;
	LIST_FOR_EACH (link, &pool->streams.all)
		bytes += cache_of(link)->lists[ARENA_VMM].large.free_bytes;
	return bytes;
}

void
pool_prepare_for_capture(struct pool *pool)
{
	pool_lock(pool);
	block_note_activity_locked(pool);
	stream_caches_poll_locked(pool);
	/* A framework has usually just waited for the device. */
	if (cache_unfenced_bytes_locked(pool) > 0 && capture_exclude()) {
		cache_poll_may_unlock(pool, IDLE_LIMIT_US / 4);
		capture_allow();
	}
	uint64_t unfenced_bytes = cache_unfenced_bytes_locked(pool);
	uint64_t bytes = locked_in_bytes_locked(pool) + unfenced_bytes;
	uint64_t card_free_bytes;
	/* The job expects no wait here, so there is one only if it matters. */
	bool matters = bytes > 0 &&
		       context_card_free(pool->context, &card_free_bytes) ==
			       CUDA_SUCCESS &&
		       bytes > min_u64(card_free_bytes,
				       budget_available_bytes(pool->budget)) +
				       READY_PAGES(pool)->free_bytes;
	pool_unlock(pool);
	if (!matters || !capture_exclude())
		return;

	pool_lock(pool);
	block_note_activity_locked(pool);
	stream_caches_wait_may_unlock(pool, false);
	if (unfenced_bytes > 0)
		cache_wait_may_unlock(pool);
	release_segments_may_unlock(pool, UINT64_MAX);
	pool_unlock(pool);
	capture_allow();
}

void
pool_trim_ordered(struct pool *pool, uint64_t kept_bytes)
{
	pool_lock(pool);
	block_note_activity_locked(pool);
	/* After a synchronisation, a fence that is set now passes at once. */
	if (!collect_frees_locked(pool) && !list_is_empty(&pool->streams.all)) {
		sleep_may_unlock(pool, 200);
		block_note_activity_locked(pool);
		collect_frees_locked(pool);
	}

	uint64_t reserved_bytes = block_ordered_reserved_bytes(pool);
	uint64_t surplus_bytes =
		min_u64(sub_saturating(reserved_bytes, kept_bytes),
			sub_saturating(pool->budget->charged_bytes,
				       pool_floor_bytes(pool)));
	pages_release_locked(pool,
			     round_down(surplus_bytes, pool_page_bytes(pool)));
	pool_unlock(pool);
}

void
pool_release_free_pages(struct pool *pool)
{
	pool_lock(pool);
	if (pool_is_paging(pool))
		pages_release_locked(
			pool,
			round_down(sub_saturating(pool->budget->charged_bytes,
						  pool_floor_bytes(pool)),
				   pool_page_bytes(pool)));
	pool_unlock(pool);
}
