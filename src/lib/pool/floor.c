#include "pool/floor.h"

#include "base/message.h"
#include "budget/needs.h"
#include "pool/compact.h"
#include "pool/reserve.h"
#include "pool/segment.h"

static uint64_t
floor_deficit_bytes(const struct pool *pool)
{
	if (pool->floor.is_to_take)
		return 0;
	return round_down(sub_saturating(pool_floor_bytes(pool),
					 pool->budget->charged_bytes),
			  pool->arenas[pool->floor.arena].chunk_bytes);
}

uint64_t
floor_refill_bytes(const struct pool *pool)
{
	uint64_t deficit_bytes = floor_deficit_bytes(pool);
	uint64_t card_free_bytes;
	if (deficit_bytes == 0 || !pool->context ||
	    needs_forbid_refill(pool->budget) ||
	    context_card_free(pool->context, &card_free_bytes) != CUDA_SUCCESS)
		return 0;
	return min_u64(deficit_bytes,
		       round_down(sub_saturating(card_free_bytes,
						 pool_headroom_bytes(pool)),
				  pool->arenas[pool->floor.arena].chunk_bytes));
}

void
floor_refill_may_unlock(struct pass *pass)
{
	struct pool *pool = pass->pool;
	if (pool->sleep.is_asleep)
		return;
	if (pool->floor.arena == ARENA_VMM) {
		do
			compact_pages_may_unlock(pass,
						 floor_refill_bytes(pool));
		while (pass->options && !pass->is_stopped &&
		       floor_deficit_bytes(pool) == 0 &&
		       reserve_release_one_locked(pool) &&
		       pass_yield_may_unlock(pass));
		return;
	}
	for (uint64_t bytes; (bytes = floor_refill_bytes(pool)) > 0;)
		if (!segment_add_floor_may_unlock(pool, bytes) ||
		    !pass_yield_may_unlock(pass))
			return;
}

void
floor_take_may_unlock(struct pool *pool)
{
	pool->floor.is_to_take = false;
	if (pool->floor.arena == ARENA_VMM)
		reserve_take_locked(pool, floor_refill_bytes(pool));
	floor_refill_may_unlock(&(struct pass){.pool = pool});
	uint64_t deficit_bytes = floor_deficit_bytes(pool);
	if (deficit_bytes > pool_headroom_bytes(pool) +
				    pool->arenas[pool->floor.arena].chunk_bytes)
		message(LEVEL_WARN,
			"device %d could give only %s of the %s floor; the pool takes the rest when it can",
			pool->device,
			units_bytes(pool->floor.bytes - deficit_bytes).text,
			units_bytes(pool->floor.bytes).text);
}

void
floor_take_here_may_unlock(struct pool *pool)
{
	struct stream_ref current;
	if (!pool->context && driver_is_loaded() &&
	    stream_ref_of_thread(&current) == CUDA_SUCCESS &&
	    current.device == pool->device)
		pool->context = current.context;
	if (pool->context)
		floor_take_may_unlock(pool);
}

void
floor_map_reserve_may_unlock(struct pool *pool, struct range *block)
{
	/* The rest of a traded reserve goes just above the block. */
	uint64_t new_bytes = floor_refill_bytes(pool);
	struct range *run = block->above;
	if (run && run->bins != READY_PAGES(pool))
		run = NULL;
	struct range *hole = run ? run->above : block->above;
	struct pass pass = {.pool = pool};
	pool->pages.transfer_bytes += block->size_bytes;
	if (hole && hole->bins == &pool->pages.unmapped &&
	    hole->size_bytes >= new_bytes)
		compact_fill_hole_may_unlock(&pass, run, hole, new_bytes, 0);
	else
		compact_map_runs_may_unlock(&pass, new_bytes);
	pool->pages.transfer_bytes -= block->size_bytes;
}

void
floor_hold_locked(struct pool *pool)
{
	uint64_t bytes =
		pool->floor.arena == ARENA_VMM ? floor_refill_bytes(pool) : 0;
	if (bytes > 0)
		reserve_add_locked(pool, bytes);
}

void
floor_reset_locked(struct pool *pool)
{
	pool->floor.is_to_take = pool->floor.bytes > 0;
}

void
pool_set_floor(struct pool *pool, enum arena_kind arena, uint64_t bytes)
{
	pool->floor.arena = arena;
	pool->floor.bytes = round_down(bytes, pool->arenas[arena].chunk_bytes);
	floor_reset_locked(pool);
}

void
pool_change_floor(struct pool *pool, uint64_t bytes)
{
	pool_lock(pool);
	pool->floor.bytes =
		round_down(bytes, pool->arenas[pool->floor.arena].chunk_bytes);
	if (pool->floor.bytes == 0 || !pool->context)
		floor_reset_locked(pool);
	pool_unlock(pool);
}

void
pool_suspend_floor(struct pool *pool, bool is_suspended)
{
	pool_lock(pool);
	pool->floor.is_suspended = is_suspended;
	pool_unlock(pool);
}
