/* What the pool can do for a request that was refused, or soon might be. */
#include "base/clock.h"
#include "pool/block.h"
#include "pool/cache_trim.h"
#include "pool/evict.h"
#include "pool/pages.h"
#include "pool/segment.h"
#include "pool/stream_cache.h"
#include "pool/trim.h"

/* Another thread's release may wait for the device, perhaps for this thread. */
#define TRANSFER_WAIT_LIMIT_MS 10000

static uint64_t
release_segments_may_unlock(struct pool *pool, uint64_t wanted_bytes)
{
	uint64_t released_bytes = 0;
	for (uint64_t bytes = 1; bytes > 0 && released_bytes < wanted_bytes;
	     released_bytes += bytes)
		bytes = segment_release_may_unlock(pool, true);
	return released_bytes;
}

static uint64_t
pending_bytes(const struct stream_cache *cache)
{
	uint64_t bytes = pending_totals_of(cache).bytes;
	for (int i = 0; i < ARENA_COUNT; i++)
		bytes += cache->lists[i].slot_count;
	return bytes;
}

/*
 * The requester's own stream comes first: its block could not be used before
 * that work ends anyway, while another stream may run for ever.
 */
static bool
wait_for_streams_may_unlock(struct pool *pool, const struct stream_ref *stream,
			    uint64_t wanted_bytes)
{
	struct stream_cache *chosen =
		stream->handle ? stream_cache_find_locked(pool, stream) : NULL;
	bool is_own = chosen && stream_cache_has_memory(chosen);
	if (!is_own) {
		chosen = NULL;
		LIST_FOR_EACH (link, &pool->streams.all) {
			struct stream_cache *cache = cache_of(link);
			if (pending_bytes(cache) >
			    (chosen ? pending_bytes(chosen) : 0))
				chosen = cache;
		}
	}
	bool has_waited = chosen && stream_cache_wait_may_unlock(pool, chosen);
	bool has_more = is_own && wanted_bytes < UINT64_MAX &&
			stream_cache_has_memory(chosen);
	if (has_waited &&
	    (has_more || metrics_ready_bytes_locked(pool) >= wanted_bytes))
		return true;
	return stream_caches_wait_may_unlock(pool, wanted_bytes) || has_waited;
}

static bool
wait_for_tensors_may_unlock(struct pool *pool)
{
	if (cache_unfenced_bytes_locked(pool) == 0 ||
	    !cache_wait_may_unlock(pool))
		return false;
	pool->paging.counts.waits++;
	evict_leftovers_locked(pool);
	return true;
}

static bool
wait_for_transfers_may_unlock(struct pool *pool)
{
	uint64_t begun = pool->transfers_begun;
	if (pool->transfers_ended == begun)
		return false;
	struct backoff backoff = {.limit_ms = TRANSFER_WAIT_LIMIT_MS};
	for (bool has_time = true; has_time && pool->transfers_ended < begun;) {
		pool_unlock_for_driver(pool);
		has_time = backoff_sleep(&backoff);
		pool_relock(pool);
	}
	return pool->transfers_ended >= begun;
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
		has_gained = trim_collect_frees_locked(pool);
	else if (step == POOL_RELEASE_PAGES)
		released_bytes = pages_release_may_unlock(pool, *wanted_bytes);
	else if (step == POOL_RELEASE_SEGMENTS)
		released_bytes =
			release_segments_may_unlock(pool, *wanted_bytes);
	else if (step == POOL_EVICT_PAGES)
		released_bytes = evict_locked(pool, *wanted_bytes, 0);
	else if (step == POOL_WAIT_FOR_TENSORS)
		has_gained = wait_for_tensors_may_unlock(pool);
	else if (step == POOL_WAIT_FOR_STREAMS)
		has_gained = wait_for_streams_may_unlock(pool, stream,
							 *wanted_bytes);
	else
		has_gained = wait_for_transfers_may_unlock(pool);
	pool_unlock(pool);
	*wanted_bytes = sub_saturating(*wanted_bytes, released_bytes);
	return has_gained || released_bytes > 0;
}

/* Whether that much memory is more than a capture could get elsewhere. */
static bool
is_needed_locked(const struct pool *pool, uint64_t bytes)
{
	uint64_t card_free_bytes;
	return bytes > 0 &&
	       context_card_free(pool->context, &card_free_bytes) ==
		       CUDA_SUCCESS &&
	       bytes > min_u64(card_free_bytes, pool_allowed_bytes(pool)) +
			       READY_PAGES(pool)->free_bytes;
}

void
pool_prepare_for_capture(struct pool *pool)
{
	pool_lock(pool);
	block_note_activity_locked(pool);
	stream_caches_poll_locked(pool, SIZE_MAX);
	stream_caches_mark_locked(pool);
	/* A framework has usually just waited for the device. */
	if (cache_unfenced_bytes_locked(pool) > 0)
		cache_poll_may_unlock(pool, IDLE_LIMIT_US / 4);
	if (is_needed_locked(pool, cache_unfenced_bytes_locked(pool)))
		cache_wait_may_unlock(pool);
	if (is_needed_locked(pool, pool->segments.cached_bytes +
					   pool->segments.floor_bytes) &&
	    trim_poll_until_idle_may_unlock(pool))
		release_segments_may_unlock(pool, UINT64_MAX);
	pool_unlock(pool);
}

void
pool_resume_after_capture(struct pool *pool)
{
	pool_lock(pool);
	stream_caches_mark_locked(pool);
	pool_unlock(pool);
}
