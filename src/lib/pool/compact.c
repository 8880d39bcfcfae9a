/*
 * Defragmentation: moves the free pages of the vmm arena into one run. Live
 * blocks keep their addresses and their pages.
 */
#include "pool/compact.h"

#include "driver/capture.h"
#include "pool/pages.h"

/* Pages move only if that adds a fiftieth to the largest run. */
#define WORTH_DIVISOR 50

bool
pass_yield_may_unlock(struct pass *pass)
{
	struct pool *pool = pass->pool;
	pass->has_changed = true;
	if (!pass->options)
		return true;

	pool_unlock_for_driver(pool);
	lock_give_way(&pool->lock);
	pool_relock(pool);
	pass->is_stopped = (pool->blocks.activity != pass->activity &&
			    !pass->options->is_urgent) ||
			   *pass->options->interruptions > 0 ||
			   capture_is_under_way();
	return !pass->is_stopped;
}

bool
compact_fill_hole_may_unlock(struct pass *pass, struct range *run,
			     struct range *hole, uint64_t new_bytes,
			     uint64_t moved_bytes)
{
	struct pool *pool = pass->pool;
	uint64_t page_bytes = pool_page_bytes(pool);
	for (uint64_t left_bytes = new_bytes + moved_bytes; left_bytes > 0;) {
		/* The run may have met a free range, which ends the hole. */
		if (!hole || hole->bins != &pool->pages.unmapped ||
		    !object_pool_reserve(&pool->blocks.records,
					 2 * RECORDS_PER_STEP))
			return false;
		uint64_t step_bytes =
			pass->options ? min_u64(left_bytes,
						max_u64(STEP_BYTES, page_bytes))
				      : left_bytes;
		struct page_supply supply = {
			.new_count =
				min_u64(step_bytes, new_bytes) / page_bytes,
			.spared = run,
		};
		struct range *piece = heap_carve(&pool->blocks.records, hole,
						 hole->start, step_bytes);
		struct span span = {piece->start, piece->start + step_bytes};
		if (pages_back_may_unlock(pool,
					  &((struct region *)piece->region)->va,
					  &span, 1, &supply) != CUDA_SUCCESS) {
			heap_free(&pool->blocks.records, piece,
				  &pool->pages.unmapped, 0);
			return false;
		}
		run = heap_free(&pool->blocks.records, piece, READY_PAGES(pool),
				0);
		hole = run->above;
		new_bytes -= supply.new_count * page_bytes;
		left_bytes -= step_bytes;
		if (!pass_yield_may_unlock(pass))
			return false;
	}
	return true;
}

void
compact_map_runs_may_unlock(struct pass *pass, uint64_t new_bytes)
{
	struct pool *pool = pass->pool;
	for (uint64_t run_bytes = new_bytes; run_bytes > 0;) {
		struct range *hole = pages_find_hole_locked(pool, run_bytes);
		if (!hole) {
			run_bytes = round_down(run_bytes / 2,
					       pool_page_bytes(pool));
			continue;
		}
		if (!compact_fill_hole_may_unlock(pass, NULL, hole, run_bytes,
						  0))
			return;
		new_bytes -= run_bytes;
		run_bytes = min_u64(run_bytes, new_bytes);
	}
}

void
compact_pages_may_unlock(struct pass *pass, uint64_t new_bytes)
{
	struct pool *pool = pass->pool;
	struct bins *ready = READY_PAGES(pool);
	struct range *run = bins_largest(ready, SIZE_MAX);
	uint64_t run_bytes = run ? bins_releasable_bytes(ready, run) : 0;
	uint64_t moved_bytes = ready->releasable_bytes - run_bytes;
	if (moved_bytes <= run_bytes / WORTH_DIVISOR)
		moved_bytes = 0;
	if (new_bytes + moved_bytes == 0)
		return;

	struct range *hole = run ? run->above : NULL;
	if (!hole || hole->bins != &pool->pages.unmapped ||
	    hole->size_bytes < new_bytes + moved_bytes) {
		/*
		 * A new run starts in the largest hole. So that is where a pass
		 * that was cut short finds its run again, instead of starting
		 * over.
		 */
		hole = bins_largest(&pool->pages.unmapped, SIZE_MAX);
		run = hole && hole->below && hole->below->bins == ready
			      ? hole->below
			      : NULL;
		moved_bytes = ready->releasable_bytes -
			      (run ? bins_releasable_bytes(ready, run) : 0);
		if (!hole || hole->size_bytes < new_bytes + moved_bytes) {
			run = NULL;
			moved_bytes = ready->releasable_bytes;
			hole = pages_find_hole_locked(pool,
						      new_bytes + moved_bytes);
		}
	}
	if (hole)
		compact_fill_hole_may_unlock(pass, run, hole, new_bytes,
					     moved_bytes);
	else
		compact_map_runs_may_unlock(pass, new_bytes);
}
