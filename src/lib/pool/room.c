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
	bool has_reclaimed = lanes_poll_locked(pool);
	has_reclaimed |= slab_purge_locked(pool);
	has_reclaimed |= chunk_purge_vmm_locked(pool);
	return has_reclaimed;
}

static uint64_t
release_pages_locked(struct pool *pool, uint64_t wanted_bytes)
{
	struct visit visit;
	if (visit_begin(&visit, NULL) != CUDA_SUCCESS)
		return 0;
	uint64_t released_bytes = pages_release_locked(pool, wanted_bytes);
	visit_end(&visit);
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
		bytes = whole_release_locked(pool, true);
	capture_allow();
	return released_bytes;
}

static uint64_t
pending_bytes(const struct lane *lane)
{
	uint64_t bytes = 0;
	for (int i = 0; i < ARENA_COUNT; i++)
		bytes += lane->shelves[i].large.free_bytes +
			 lane->shelves[i].shared.free_bytes +
			 lane->shelves[i].slot_count;
	return bytes;
}

/*
 * The requester's own stream comes first: its block could not be used before
 * that work ends anyway, while another stream may run for ever.
 */
static bool
wait_for_one_lane_locked(struct pool *pool, const struct place *place)
{
	struct lane *chosen =
		place && place->stream ? lane_find_locked(pool, place) : NULL;
	if (!chosen || !lane_has_memory(chosen)) {
		chosen = NULL;
		LIST_FOR_EACH (link, &pool->lanes) {
			struct lane *lane =
				CONTAINER_OF(link, struct lane, in_pool);
			if (pending_bytes(lane) >
			    (chosen ? pending_bytes(chosen) : 0))
				chosen = lane;
		}
	}
	if (!chosen || !capture_exclude())
		return false;
	bool has_waited = lane_wait_locked(pool, chosen);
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
pool_make_room(struct pool *pool, const struct place *place,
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
			      wait_for_one_lane_locked(pool, place) ||
			      wait_for_releases_locked(pool);
	pool_unlock(pool);
	return has_progressed;
}

/* What a capture would put out of reach, since freeing it takes a wait. */
static uint64_t
locked_in_bytes_locked(const struct pool *pool)
{
	uint64_t bytes = pool->cached_bytes + pool->ballast_bytes;
	LIST_FOR_EACH (link, &pool->lanes)
		bytes += CONTAINER_OF(link, struct lane, in_pool)
				 ->shelves[ARENA_VMM]
				 .large.free_bytes;
	return bytes;
}

void
pool_prepare_for_capture(struct pool *pool)
{
	pool_lock(pool);
	pool->activity++;
	lanes_poll_locked(pool);
	uint64_t bytes = locked_in_bytes_locked(pool);
	uint64_t card_free_bytes;
	/* The job expects no wait here, so there is one only if it matters. */
	bool matters =
		bytes > 0 &&
		context_card_free(pool->home, &card_free_bytes) ==
			CUDA_SUCCESS &&
		bytes > min_u64(card_free_bytes,
				budget_room_bytes(pool->budget)) +
				pool->arenas[ARENA_VMM].clean.large.free_bytes;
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
	if (!reclaim_locked(pool) && !list_is_empty(&pool->lanes)) {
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
