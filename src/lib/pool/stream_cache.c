/*
 * Stream order. A free records nothing: the fence is set later, when someone
 * else wants the memory. It then covers more work than it has to, never less.
 */
#include <stdlib.h>
#include <string.h>

#include "driver/capture.h"
#include "pool/types.h"

void
shelf_init(struct shelf *shelf, uint64_t page_bytes)
{
	bins_init(&shelf->shared, 0, true);
	bins_init(&shelf->large, page_bytes, true);
	memset(shelf->slots, 0, sizeof(shelf->slots));
	shelf->slot_count = 0;
}

static uint64_t
key_of(const struct place *place)
{
	return (uintptr_t)place->stream * 31 + (uintptr_t)place->context +
	       (place->thread_id << 4);
}

struct lane *
lane_search_locked(struct pool *pool, const struct place *place)
{
	for (struct hash_link *link =
		     hash_find(&pool->lanes_by_place, key_of(place));
	     link; link = hash_find_next(link)) {
		struct lane *lane = CONTAINER_OF(link, struct lane, link);
		if (lane_is_at(lane, place))
			return pool->last_lane = lane;
	}
	return NULL;
}

static struct lane *
add_lane_locked(struct pool *pool, const struct place *place)
{
	struct lane *lane = calloc(1, sizeof(*lane));
	if (!lane)
		return NULL;
	lane->place = *place;
	lane->fence.context = place->context;
	lane->stamp = 1;
	shelf_init(&lane->shelves[ARENA_DRIVER], 0);
	shelf_init(&lane->shelves[ARENA_VMM], pool->vmm.page_bytes);
	hash_insert(&pool->lanes_by_place, &lane->link, key_of(place));
	list_append(&pool->lanes, &lane->in_pool);
	return lane;
}

CUresult
lane_open_locked(struct pool *pool, const struct place *place,
		 struct lane **out)
{
	struct lane *lane = lane_find_locked(pool, place);
	if (!lane)
		lane = add_lane_locked(pool, place);
	if (!lane)
		return CUDA_ERROR_OUT_OF_MEMORY;

	/* No other thread can name this stream, so it is fenced now. */
	if (place->thread_id) {
		CUresult result = fence_mark(&lane->fence, place->stream);
		if (result != CUDA_SUCCESS)
			return result;
		lane->marked_stamp = ++lane->stamp;
		lane->is_sealed = true;
	}
	*out = lane;
	return CUDA_SUCCESS;
}

bool
lane_has_memory(const struct lane *lane)
{
	size_t count = 0;
	for (int i = 0; i < ARENA_COUNT; i++) {
		const struct shelf *shelf = &lane->shelves[i];
		count += shelf->slot_count + shelf->shared.count +
			 shelf->large.count;
	}
	return count > 0;
}

static void
orphan_locked(struct pool *pool, struct lane *lane)
{
	if (!lane->is_orphan)
		hash_remove(&pool->lanes_by_place, &lane->link);
	lane->is_orphan = true;
	if (pool->last_lane == lane)
		pool->last_lane = NULL;
}

static void
drop_locked(struct pool *pool, struct lane *lane)
{
	orphan_locked(pool, lane);
	list_remove(&lane->in_pool);
	fence_destroy(&lane->fence);
	free(lane);
}

void
lanes_drop_empty_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->lanes) {
		struct lane *lane = CONTAINER_OF(link, struct lane, in_pool);
		if (lane->waiter_count == 0 && !lane_has_memory(lane))
			drop_locked(pool, lane);
	}
}

void
lane_retire_shelf_locked(struct pool *pool, struct lane *lane,
			 enum arena_kind arena, uint64_t stamp)
{
	struct shelf *shelf = &lane->shelves[arena];
	struct shelf *clean = &pool->arenas[arena].clean;
	heap_transfer(&pool->records, &shelf->large, &clean->large, stamp);
	heap_transfer(&pool->records, &shelf->shared, &clean->shared, stamp);
	slab_retire_locked(pool, shelf, stamp);
}

static void
retire_locked(struct pool *pool, struct lane *lane, uint64_t stamp)
{
	for (int arena = 0; arena < ARENA_COUNT; arena++)
		lane_retire_shelf_locked(pool, lane, arena, stamp);
	if (lane->marked_stamp <= stamp)
		lane->marked_stamp = 0;
}

void
lane_bury_locked(struct pool *pool, struct lane *lane)
{
	retire_locked(pool, lane, UINT64_MAX);
	orphan_locked(pool, lane);
	lane->fence.event = NULL;
	if (lane->waiter_count == 0)
		drop_locked(pool, lane);
}

/* Makes the fence cover everything in the lane. */
static bool
mark_locked(struct pool *pool, struct lane *lane)
{
	if (lane->is_sealed)
		return true;
	/* A context's fence is not known to cover what its peers do. */
	if (!lane->place.stream &&
	    (pool->peer_count > 0 || !fence_covers_contexts()))
		return false;
	if (fence_mark(&lane->fence, lane->place.stream) != CUDA_SUCCESS)
		return false;
	lane->marked_stamp = lane->stamp++;
	return true;
}

static bool
retire_if_passed_locked(struct pool *pool, struct lane *lane)
{
	if (!lane->marked_stamp || !fence_has_passed(&lane->fence))
		return false;
	retire_locked(pool, lane, lane->marked_stamp);
	return true;
}

bool
lanes_poll_locked(struct pool *pool)
{
	if (list_is_empty(&pool->lanes) || !capture_exclude())
		return false;

	bool has_retired = false;
	LIST_FOR_EACH (link, &pool->lanes) {
		struct lane *lane = CONTAINER_OF(link, struct lane, in_pool);
		if (lane_has_memory(lane))
			has_retired |= retire_if_passed_locked(pool, lane);
		if (!lane_has_memory(lane)) {
			lane->marked_stamp = 0;
			/* Its stream or its thread may be gone for good. */
			if ((lane->is_orphan || lane->is_sealed) &&
			    lane->waiter_count == 0)
				drop_locked(pool, lane);
		} else if (!lane->marked_stamp && mark_locked(pool, lane)) {
			has_retired |= retire_if_passed_locked(pool, lane);
		}
	}
	capture_allow();
	return has_retired;
}

CUresult
pool_wait_for_users_locked(struct pool *pool, CUcontext context)
{
	pool_step_out_locked(pool);
	CUresult result = context_wait(context);
	pool_step_in(pool);

	/* Downwards, so that removing a peer meanwhile cannot skip another. */
	for (size_t i = pool->peer_count; i > 0 && result == CUDA_SUCCESS;
	     i = min_u64(i - 1, pool->peer_count)) {
		CUcontext peer = pool->peers[i - 1];
		pool_step_out_locked(pool);
		result = context_wait(peer);
		pool_step_in(pool);
		if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED)
			result = CUDA_SUCCESS;
	}
	return result;
}

bool
lane_wait_locked(struct pool *pool, struct lane *lane)
{
	uint64_t stamp;
	CUresult result;
	lane->waiter_count++;
	if (mark_locked(pool, lane)) {
		struct fence fence = lane->fence;
		stamp = lane->marked_stamp;
		pool_step_out_locked(pool);
		result = fence_wait(&fence);
		pool_step_in(pool);
	} else {
		stamp = lane->stamp++;
		result = pool_wait_for_users_locked(pool, lane->place.context);
	}
	lane->waiter_count--;

	if (result == CUDA_SUCCESS)
		retire_locked(pool, lane, stamp);
	return result == CUDA_SUCCESS;
}

void
pool_wait_for_frees(struct pool *pool)
{
	pool_lock(pool);
	pool->activity++;
	/* A lane stays in the list while it is waited for. */
	for (struct list *link = pool->lanes.next; link != &pool->lanes;
	     link = link->next) {
		struct lane *lane = CONTAINER_OF(link, struct lane, in_pool);
		if (lane_has_memory(lane))
			lane_wait_locked(pool, lane);
	}
	pool_unlock(pool);
}

void
pool_forget_stream(struct pool *pool, const struct place *place)
{
	pool_lock(pool);
	struct lane *lane = lane_find_locked(pool, place);
	if (lane && lane->waiter_count == 0 && !lane_has_memory(lane)) {
		drop_locked(pool, lane);
	} else if (lane) {
		/* Its work goes on, and its handle may come to mean another. */
		orphan_locked(pool, lane);
		if (!capture_includes(place->stream))
			lane->is_sealed = mark_locked(pool, lane);
		lane->place.stream = NULL;
	}
	pool_unlock(pool);
}
