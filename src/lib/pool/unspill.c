/*
 * Bringing spilled pages back. An address cannot go from one page to another in
 * one call, so each page passes through a copy on the host. If the driver fails
 * meanwhile, that copy stays as a sleeping page.
 */
#include <string.h>

#include "base/clock.h"
#include "budget/host_memory.h"
#include "pool/block.h"
#include "pool/check.h"
#include "pool/host_pages.h"
#include "pool/lookup.h"
#include "pool/page_copy.h"
#include "pool/round_trip.h"
#include "pool/sleep_repair.h"
#include "pool/spill.h"
#include "pool/view_suspend.h"

/* Frees may go on during a pause, and soon end. */
#define FREE_WAIT_LIMIT_MS 1000

struct unspill {
	struct pool *pool;
	struct pool_stock *stock;
	bool (*goes_on)(void);
	struct staging staging;
	CUmemGenericAllocationHandle copy; /* 0 once it is a sleeping page. */
	uint64_t copied_bytes;
	bool has_tried_route;
	CUresult result;
};

/* The home of one part of a block, in whole pages. False after the last. */
static bool
find_home(const struct pool *pool, struct block *block, size_t index,
	  struct va_range **va, struct span *span)
{
	const struct range *range = index == 0 ? &block->range : NULL;
	if (block_is_in_view(block)) {
		const struct view_block *whole = view_block_of(block);
		range = index < whole->piece_count ? whole->pieces[index].range
						   : NULL;
	}
	if (!range || block->arena != ARENA_VMM)
		return false;
	*va = &lookup_range_locked(pool, range->start)->va;
	*span = (struct span){round_down(range->start, pool_page_bytes(pool)),
			      round_up(range->start + range->size_bytes,
				       pool_page_bytes(pool))};
	return true;
}

uint64_t
pool_spilled_bytes_at(struct pool *pool, uint64_t address)
{
	if (pool->budget->spilled_bytes == 0)
		return 0;
	pool_lock(pool);
	const struct vmm *vmm = &pool->pages.vmm;
	struct block *block = block_find_locked(pool, address);
	uint64_t bytes = 0;
	struct va_range *va;
	struct span span;
	/* Neighbouring parts may share a page. */
	uint64_t last = 0;
	for (size_t i = 0; block && find_home(pool, block, i, &va, &span); i++)
		for (uint64_t at = span.start; at < span.end;
		     last = at, at += vmm->page_bytes)
			if (at != last &&
			    vmm_is_spilled(*vmm_page_at(vmm, va, at)))
				bytes += vmm->page_bytes;
	pool_unlock(pool);
	return bytes;
}

static bool
take_piece(const void *bytes, void *argument)
{
	struct unspill *unspill = argument;
	memcpy((char *)page_copy_bytes(unspill->copy) + unspill->copied_bytes,
	       bytes, STAGING_PIECE_BYTES);
	unspill->copied_bytes += STAGING_PIECE_BYTES;
	return true;
}

/* After a failure, nothing is mapped there, or else the wake unmaps it. */
static CUresult
map_and_write_locked(struct unspill *unspill, struct span span,
		     CUmemGenericAllocationHandle page)
{
	CUresult result = sleep_map_locked(unspill->pool, span, &page);
	if (result != CUDA_SUCCESS)
		return result;
	result =
		page_copy_restore(unspill->copy, &unspill->staging, span.start);
	CUresult finished = staging_finish(&unspill->staging);
	if (result == CUDA_SUCCESS)
		result = finished;
	if (result != CUDA_SUCCESS &&
	    (unspill->staging.is_unfinished || vmm_unmap(span) != CUDA_SUCCESS))
		unspill->pool->sleep.stray_mapping = span;
	return result;
}

static CUresult
move_page_locked(struct unspill *unspill, struct va_range *va, struct span span)
{
	struct pool *pool = unspill->pool;
	struct pool_stock *stock = unspill->stock;
	unspill->copied_bytes = 0;
	CUresult result = staging_read(&unspill->staging, span.start, span.end,
				       take_piece, unspill);
	if (result == CUDA_SUCCESS)
		result = vmm_unmap(span);
	if (result != CUDA_SUCCESS)
		return result;

	CUmemGenericAllocationHandle *entry =
		vmm_page_at(&pool->pages.vmm, va, span.start);
	host_page_release(pool, *entry);
	result = map_and_write_locked(unspill, span,
				      stock->pages[stock->used_count]);
	if (result == CUDA_SUCCESS) {
		*entry = stock->pages[stock->used_count++];
		return CUDA_SUCCESS;
	}
	*entry = unspill->copy;
	unspill->copy = 0;
	host_memory_take_anyway(span_bytes(span));
	budget_add_sleeping(pool->budget, span_bytes(span));
	pool->sleep.is_asleep = true;
	return result;
}

static bool
moves_on(const struct unspill *unspill)
{
	return unspill->result == CUDA_SUCCESS &&
	       unspill->stock->used_count < unspill->stock->count &&
	       unspill->goes_on();
}

static CUresult
try_route_locked(struct unspill *unspill, uint64_t first_page)
{
	struct pool_sleep_result trial = {0};
	if (!unspill->has_tried_route)
		round_trip_locked(unspill->pool, &unspill->staging, first_page,
				  &trial);
	unspill->has_tried_route = true;
	if (pool_has_failed_round_trip(unspill->pool))
		return CUDA_ERROR_NOT_SUPPORTED;
	return trial.host_obstacle ? CUDA_ERROR_OUT_OF_MEMORY : trial.failure;
}

/* A write that got past the gate faults, instead of being lost. */
static void
move_run_locked(struct unspill *unspill, struct va_range *va, struct span run)
{
	struct pool *pool = unspill->pool;
	const struct vmm *vmm = &pool->pages.vmm;
	unspill->result = try_route_locked(unspill, run.start);
	if (unspill->result != CUDA_SUCCESS)
		return;
	unspill->result = views_suspend_locked(pool, run);
	if (unspill->result == CUDA_SUCCESS)
		unspill->result = vmm_set_read_only(vmm, run);
	while (run.start < run.end && moves_on(unspill)) {
		struct span page = {run.start, run.start + vmm->page_bytes};
		unspill->result = move_page_locked(unspill, va, page);
		if (!vmm_is_spilled(*vmm_page_at(vmm, va, run.start)))
			run.start = page.end;
	}

	CUresult result = vmm_set_access(vmm, run);
	pool->sleep.has_read_only_pages |= result != CUDA_SUCCESS;
	if (result == CUDA_SUCCESS &&
	    span_bytes(pool->sleep.stray_mapping) == 0)
		result = views_resume_locked(pool);
	pool->sleep.is_asleep |= result != CUDA_SUCCESS;
	if (unspill->result == CUDA_SUCCESS)
		unspill->result = result;
}

static void
move_span_locked(struct unspill *unspill, struct va_range *va, struct span rest)
{
	const struct vmm *vmm = &unspill->pool->pages.vmm;
	for (struct span run;
	     moves_on(unspill) &&
	     span_bytes(run = vmm_first_run(vmm, va, rest, vmm_is_spilled)) > 0;
	     rest.start = run.end) {
		const struct pool_stock *stock = unspill->stock;
		run.end = min_u64(run.end, run.start + (stock->count -
							stock->used_count) *
							       vmm->page_bytes);
		move_run_locked(unspill, va, run);
	}
}

static void
move_locked(struct unspill *unspill, uint64_t address)
{
	struct pool *pool = unspill->pool;
	struct va_range *va;
	if (address) {
		struct block *block = block_find_locked(pool, address);
		struct span span;
		for (size_t i = 0;
		     block && find_home(pool, block, i, &va, &span); i++)
			move_span_locked(unspill, va, span);
		return;
	}
	LIST_FOR_EACH (link, &pool->pages.ranges) {
		va = &CONTAINER_OF(link, struct region, link)->va;
		move_span_locked(unspill, va, vmm_span_of(va));
	}
}

/* Another thread that has let go of the lock may be unmapping a free page. */
static bool
wait_for_others_may_unlock(struct pool *pool)
{
	struct backoff backoff = {.limit_ms = FREE_WAIT_LIMIT_MS};
	for (bool has_time = true;
	     has_time && pool->transfers_begun != pool->transfers_ended;) {
		pool_unlock_for_driver(pool);
		has_time = backoff_sleep(&backoff);
		pool_relock(pool);
	}
	return pool->transfers_begun == pool->transfers_ended;
}

CUresult
pool_unspill(struct pool *pool, uint64_t address, struct pool_stock *stock,
	     bool (*goes_on)(void))
{
	uint64_t page_bytes = pool_page_bytes(pool);
	struct unspill unspill = {pool, stock, goes_on,
				  .copy = page_copy_make_uncounted(page_bytes)};
	if (!unspill.copy)
		return CUDA_ERROR_OUT_OF_MEMORY;
	unspill.result = sleep_repair(pool);
	if (unspill.result == CUDA_SUCCESS)
		unspill.result =
			staging_open(&unspill.staging, pool_context(pool),
				     pool->device, page_bytes);
	if (unspill.result == CUDA_SUCCESS) {
		pool_lock(pool);
		if (wait_for_others_may_unlock(pool))
			move_locked(&unspill, address);
		else
			unspill.result = CUDA_ERROR_NOT_READY;
		sleep_close_staging_may_unlock(pool, &unspill.staging);
		pool->sleep.is_asleep |= pool->sleep.has_queued_copies;
		assert(!check_pool_locked(pool));
		pool_unlock(pool);
	}
	if (unspill.copy)
		page_copy_drop_uncounted(unspill.copy, page_bytes);
	return unspill.result;
}
