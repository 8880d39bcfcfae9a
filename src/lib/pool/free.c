/* Freeing. pool_free() is compiled flat, apart from what may wait. */
#include "base/clock.h"
#include "driver/capture.h"
#include "pool/block.h"
#include "pool/slab.h"

void
pool_count_out_locked(struct pool *pool, struct block *block)
{
	pool->activity++;
	if (block->is_ordered)
		pool->ordered.used_bytes -= block->requested_bytes;
	else if (block->arena == ARENA_VMM)
		pool->plain_vmm_bytes -= block->range.size_bytes;
	count_free_locked(pool, block->origin, block->requested_bytes);
}

/*
 * A clean sliver beside a stream's free range would keep that stream's next
 * block away from its neighbour, and so be stranded. It goes behind the fence
 * too. A long clean run stays, since other streams may need it at once.
 */
static struct range *
with_slivers_locked(struct pool *pool, struct block *block)
{
	const struct bins *clean = &pool->arenas[ARENA_VMM].clean.large;
	return heap_widen(&pool->records, &block->range, clean,
			  block->range.size_bytes + 2 * MIB);
}

void
pool_shelve_locked(struct pool *pool, struct block *block, struct lane *lane)
{
	pool->arenas[block->arena].used_bytes -= block->range.size_bytes;
	if (block->tier != TIER_LARGE)
		count_in_chunk_locked(pool, block, false);
	if (block->tier == TIER_SLOT) {
		slab_put_locked(pool, block, lane);
		return;
	}

	if (block->arena == ARENA_DRIVER && block->tier == TIER_LARGE) {
		struct region *region = block->range.region;
		list_append(&pool->cached, &region->link);
		pool->cached_bytes += block->range.size_bytes;
	}
	struct shelf *shelf = lane ? &lane->shelves[block->arena]
				   : &pool->arenas[block->arena].clean;
	bool is_notable = may_move_index(pool, block->range.size_bytes);
	struct bins *bins = bins_of(shelf, block->tier);
	struct range *range = lane && lane->place.stream
				      ? with_slivers_locked(pool, block)
				      : &block->range;
	heap_free(&pool->records, range, bins, lane ? lane->stamp : 0);
	if (is_notable)
		figures_note_locked(pool);
}

void
pool_put_locked(struct pool *pool, struct block *block, struct lane *lane)
{
	pool_count_out_locked(pool, block);
	pool_shelve_locked(pool, block, lane);
}

static CUresult
free_behind_locked(struct pool *pool, struct block *block,
		   const struct place *place)
{
	struct lane *lane = pool->last_lane;
	CUresult result = lane_is_at(lane, place) && !place->thread_id
				  ? CUDA_SUCCESS
				  : lane_open_locked(pool, place, &lane);
	if (result == CUDA_SUCCESS)
		pool_put_locked(pool, block, lane);
	return result;
}

__attribute__((noinline)) static CUresult
free_after_wait_locked(struct pool *pool, struct block *block, bool is_whole,
		       const struct place *whole_context)
{
	/* The driver's own free waits, but perhaps not for peers. */
	bool goes_back = is_whole && !whole_note_free_locked(pool, block);
	if (goes_back && pool->peer_count == 0)
		return whole_hand_back_locked(pool, block, NULL);

	/* Only the driver can wait for the device during a capture. */
	if (!capture_exclude())
		return is_whole
			       ? whole_hand_back_locked(pool, block, NULL)
			       : free_behind_locked(pool, block, whole_context);

	CUresult result = pool_wait_for_users_locked(pool, pool->home);
	if (result == CUDA_SUCCESS && goes_back) {
		result = whole_hand_back_locked(pool, block, NULL);
	} else if (result == CUDA_SUCCESS) {
		pool_put_locked(pool, block, NULL);
		if (is_whole)
			whole_bound_cache_locked(pool);
	}
	capture_allow();
	return result;
}

/* Frees as cuMemFree does. This may let go of the lock. */
static CUresult
free_plainly_locked(struct pool *pool, struct block *block, bool is_whole)
{
	/* With no context left there is no work to wait for. */
	if (!pool->home) {
		pool_put_locked(pool, block, NULL);
		return CUDA_SUCCESS;
	}

	struct place whole_context = {pool->home, pool->device, NULL, 0};
	if (pool->defers_frees && pool->peer_count == 0 &&
	    fence_covers_contexts())
		return free_behind_locked(pool, block, &whole_context);

	uint64_t began_us = clock_now_us();
	CUresult result =
		free_after_wait_locked(pool, block, is_whole, &whole_context);
	pool->figures.free_wait_us += clock_now_us() - began_us;
	return result;
}

static CUresult
free_locked(struct pool *pool, uint64_t address, const struct place *order,
	    struct pool_block *out)
{
	struct hash_link *link = hash_take(&pool->live, address);
	if (!link)
		return pool_owns_locked(pool, address)
			       ? CUDA_ERROR_INVALID_VALUE
			       : POOL_NOT_MINE;

	struct block *block = block_of_link(link);
	pool_describe(block, out);
	pool->activity++;

	CUresult result;
	if (block->is_pinned)
		result = pin_keep_locked(pool, block, order);
	else if (block->is_exported)
		result = whole_hand_back_locked(pool, block, order);
	else if (order)
		result = free_behind_locked(pool, block, order);
	else
		result = free_plainly_locked(pool, block, out->is_native);
	if (result != CUDA_SUCCESS)
		hash_insert(&pool->live, link, address);
	return result;
}

__attribute__((flatten)) CUresult
pool_free(struct pool *pool, uint64_t address, const struct place *order,
	  struct pool_block *block)
{
	pool_lock(pool);
	CUresult result = free_locked(pool, address, order, block);
	pool_unlock(pool);
	return result;
}
