/* Waking: new pages get the host's copies, at the addresses of the old ones. */
#include <stdlib.h>

#include "base/clock.h"
#include "budget/needs.h"
#include "pool/check.h"
#include "pool/host_pages.h"
#include "pool/page_copy.h"
#include "pool/pages.h"
#include "pool/sleep.h"
#include "pool/sleep_repair.h"
#include "pool/view_suspend.h"

/* Returns the bytes that the driver has taken back. */
static uint64_t
release_unused(struct pool_stock *stock, uint64_t page_bytes)
{
	uint64_t bytes = 0;
	while (stock->count > stock->used_count)
		bytes += vmm_release(stock->pages[--stock->count]) ? page_bytes
								   : 0;
	free(stock->pages);
	*stock = (struct pool_stock){0};
	return bytes;
}

static CUresult
create_stock(const struct vmm *vmm, struct pool_stock *stock, size_t count)
{
	for (; stock->count < count; stock->count++) {
		CUresult result = vmm_create(vmm, vmm->page_bytes,
					     &stock->pages[stock->count]);
		if (result != CUDA_SUCCESS)
			return result;
	}
	return CUDA_SUCCESS;
}

/* The pool's list of devices changes only while it is awake. */
CUresult
pool_get_stock(struct pool *pool, struct pool_stock *stock)
{
	const struct vmm *vmm = &pool->pages.vmm;
	uint64_t bytes = pool->budget->sleeping_bytes;
	if (bytes == 0)
		return CUDA_SUCCESS;
	size_t count = bytes / vmm->page_bytes;
	stock->pages = calloc(count, sizeof(*stock->pages));
	if (!stock->pages || !budget_reserve_for_wake(pool->budget, bytes)) {
		release_unused(stock, vmm->page_bytes);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	CUresult result = CONTEXT_CALL(NULL, create_stock(vmm, stock, count));
	uint64_t taken_bytes = stock->count * vmm->page_bytes;
	if (result != CUDA_SUCCESS)
		taken_bytes -= release_unused(stock, vmm->page_bytes);
	budget_commit(pool->budget, bytes, taken_bytes);
	return result;
}

void
pool_drop_stock(struct pool *pool, struct pool_stock *stock)
{
	while (stock->count > stock->used_count &&
	       vmm_is_spilled(stock->pages[stock->count - 1]))
		host_page_release(pool, stock->pages[--stock->count]);
	budget_release(pool->budget,
		       release_unused(stock, pool_page_bytes(pool)));
}

static CUresult
restore_locked(struct pool *pool, struct staging *staging, struct va_range *va,
	       struct span batch, struct pool_stock *stock)
{
	struct vmm *vmm = &pool->pages.vmm;
	const CUmemGenericAllocationHandle *pages =
		stock->pages + stock->used_count;
	size_t count = span_bytes(batch) / vmm->page_bytes;
	CUresult result = sleep_map_locked(pool, batch, pages);
	if (result != CUDA_SUCCESS)
		return result;

	const CUmemGenericAllocationHandle *copies =
		vmm_page_at(vmm, va, batch.start);
	for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++) {
		result = page_copy_restore(copies[i], staging,
					   batch.start + i * vmm->page_bytes);
		needs_note_move(pool->budget, 0);
	}
	CUresult finished = staging_finish(staging);
	if (result != CUDA_SUCCESS || finished != CUDA_SUCCESS) {
		if (staging->is_unfinished || vmm_unmap(batch) != CUDA_SUCCESS)
			pool->sleep.stray_mapping = batch;
		return result == CUDA_SUCCESS ? finished : result;
	}

	for (size_t i = 0; i < count; i++)
		page_copy_drop(copies[i], vmm->page_bytes);
	vmm_enter(vmm, va, batch, pages, vmm->page_bytes);
	stock->used_count += count;
	budget_drop_sleeping(pool->budget, span_bytes(batch));
	return CUDA_SUCCESS;
}

static struct span
next_batch(const struct pool *pool, const struct va_range *va, uint64_t start)
{
	const struct vmm *vmm = &pool->pages.vmm;
	uint64_t end = vmm_span_of(va).end;
	while (start < end && !vmm_is_asleep(*vmm_page_at(vmm, va, start)))
		start += vmm->page_bytes;
	end = min_u64(end, start + SLEEP_BATCH_BYTES);
	return vmm_first_run(vmm, va, (struct span){start, end}, vmm_is_asleep);
}

static CUresult
restore_range_may_unlock(struct pool *pool, struct staging *staging,
			 struct va_range *va, struct pool_stock *stock)
{
	for (struct span batch = {.end = va->start};
	     span_bytes(batch = next_batch(pool, va, batch.end)) > 0;) {
		/* A free has failed, and left more pages asleep. */
		if (span_bytes(batch) / pool_page_bytes(pool) >
		    stock->count - stock->used_count)
			return CUDA_ERROR_NOT_READY;
		CUresult result =
			restore_locked(pool, staging, va, batch, stock);
		if (result != CUDA_SUCCESS)
			return result;
		pool_unlock_for_driver(pool);
		lock_give_way(&pool->lock);
		pool_relock(pool);
	}
	return CUDA_SUCCESS;
}

static CUresult
restore_all(struct pool *pool, struct pool_stock *stock)
{
	struct staging staging;
	CUresult result = staging_open(&staging, pool_context(pool),
				       pool->device, pool_page_bytes(pool));
	if (result != CUDA_SUCCESS)
		return result;
	pool_lock(pool);
	LIST_FOR_EACH (link, &pool->pages.ranges)
		if (result == CUDA_SUCCESS)
			result = restore_range_may_unlock(
				pool, &staging,
				&CONTAINER_OF(link, struct region, link)->va,
				stock);
	sleep_close_staging_may_unlock(pool, &staging);
	pool_unlock(pool);
	return result;
}

static CUresult
finish_locked(struct pool *pool)
{
	if (pool->budget->sleeping_bytes > 0)
		return CUDA_ERROR_NOT_READY;
	CUresult result = views_resume_locked(pool);
	if (result == CUDA_SUCCESS && pool->sleep.has_read_only_pages)
		result = pages_refresh_access_locked(pool);
	if (result == CUDA_SUCCESS)
		pool->sleep = (struct pool_sleep){0};
	return result;
}

CUresult
pool_wake(struct pool *pool, struct pool_stock *stock)
{
	CUresult result = sleep_repair(pool);
	if (result == CUDA_SUCCESS && stock->count > 0)
		result = restore_all(pool, stock);
	if (result != CUDA_SUCCESS)
		return result;
	pool_lock(pool);
	/* Another thread's free may be about to drop the last copies. */
	for (struct backoff backoff = {.limit_ms = UINT64_MAX};
	     pool->budget->sleeping_bytes > 0 &&
	     pool->pages.transfer_bytes > 0;) {
		pool_unlock_for_driver(pool);
		backoff_sleep(&backoff);
		pool_relock(pool);
	}
	result = CONTEXT_CALL(NULL, finish_locked(pool));
	assert(!check_pool_locked(pool));
	pool_unlock(pool);
	return result;
}
