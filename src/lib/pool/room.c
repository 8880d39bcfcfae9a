/* Making room on demand: the emergency tier, and trims that the job asks for.
 */
#include "base/clock.h"
#include "driver/capture.h"
#include "pool/types.h"

/* Another thread's release waits for the device, perhaps for this thread. */
#define RELEASE_WAIT_LIMIT_MS 10000

/* Makes the memory of finished frees as large as it can be. */
static bool
reclaim_locked(struct pool *pool)
{
	bool has_reclaimed = stream_caches_poll_locked(pool);
	has_reclaimed |= slab_purge_locked(pool);
	has_reclaimed |= chunk_purge_vmm_locked(pool);
	return has_reclaimed;
}

static uint64_t
release_pages_locked(struct pool *pool, uint64_t wanted_bytes)
{
	struct context_guard guard;
	if (context_enter(&guard, NULL) != CUDA_SUCCESS)
		return 0;
	uint64_t released_bytes = pages_release_locked(pool, wanted_bytes);
	context_leave(&guard);
	return released_bytes;
}

static uint64_t
release_driver_locked(struct pool *pool, uint64_t wanted_bytes)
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
		stream && stream->handle
			? stream_cache_find_locked(pool, stream)
			: NULL;
	if (!chosen || !stream_cache_has_memory(chosen)) {
		chosen = NULL;
		LIST_FOR_EACH (link, &pool->caches) {
			struct stream_cache *cache = CONTAINER_OF(
				link, struct stream_cache, in_pool);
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
wait_for_releases_locked(struct pool *pool)
{
	uint64_t begun = pool->releases_begun;
	if (pool->releases_ended == begun)
		return false;
	uint64_t deadline_ms = clock_now_ms() + RELEASE_WAIT_LIMIT_MS;
	while (pool->releases_ended < begun && clock_now_ms() < deadline_ms) {
		pool_unlock(pool);
		clock_sleep_us(100);
		pool_lock(pool);
	}
	return pool->releases_ended >= begun;
}

bool
pool_make_room(struct pool *pool, const struct stream_ref *stream,
	       uint64_t wanted_bytes, bool keeps_pages)
{
	pool_lock(pool);
	pool->activity++;
	bool has_reclaimed = reclaim_locked(pool);
	uint64_t released_bytes =
		keeps_pages ? 0 : release_pages_locked(pool, wanted_bytes);
	if (!keeps_pages || !has_reclaimed)
		released_bytes += release_driver_locked(
			pool, sub_saturating(wanted_bytes, released_bytes));

	bool has_progressed = has_reclaimed || released_bytes > 0 ||
			      wait_for_stream_may_unlock(pool, stream) ||
			      wait_for_releases_locked(pool);
	pool_unlock(pool);
	return has_progressed;
}

/* What a capture would put out of reach, since freeing it takes a wait. */
static uint64_t
locked_in_bytes_locked(const struct pool *pool)
{
	uint64_t bytes = pool->cached_bytes + pool->floor_segment_bytes;
	LIST_FOR_EACH (link, &pool->caches)
		bytes += CONTAINER_OF(link, struct stream_cache, in_pool)
				 ->lists[ARENA_VMM]
				 .large.free_bytes;
	return bytes;
}

void
pool_prepare_for_capture(struct pool *pool)
{
	pool_lock(pool);
	pool->activity++;
	stream_caches_poll_locked(pool);
	uint64_t bytes = locked_in_bytes_locked(pool);
	uint64_t card_free_bytes;
	/* The job expects no wait here, so there is one only if it matters. */
	bool matters =
		bytes > 0 &&
		context_card_free(pool->context, &card_free_bytes) ==
			CUDA_SUCCESS &&
		bytes > min_u64(card_free_bytes,
				budget_available_bytes(pool->budget)) +
				pool->arenas[ARENA_VMM].ready.large.free_bytes;
	pool_unlock(pool);
	if (!matters || !capture_exclude())
		return;

	pool_wait_for_frees(pool);
	pool_lock(pool);
	pool->activity++;
	release_driver_locked(pool, UINT64_MAX);
	pool_unlock(pool);
	capture_allow();
}

void
pool_trim_ordered(struct pool *pool, uint64_t kept_bytes)
{
	pool_lock(pool);
	pool->activity++;
	/* After a synchronisation, a fence that is set now passes at once. */
	if (!reclaim_locked(pool) && !list_is_empty(&pool->caches)) {
		pool_unlock(pool);
		clock_sleep_us(200);
		pool_lock(pool);
		pool->activity++;
		reclaim_locked(pool);
	}

	uint64_t reserved_bytes =
		pool->arenas[ARENA_VMM].held_bytes - pool->plain_vmm_bytes;
	uint64_t surplus_bytes = min_u64(
		sub_saturating(reserved_bytes, kept_bytes),
		sub_saturating(pool->budget->charged_bytes, pool->floor_bytes));
	release_pages_locked(pool,
			     round_down(surplus_bytes, pool->vmm.page_bytes));
	pool_unlock(pool);
}
