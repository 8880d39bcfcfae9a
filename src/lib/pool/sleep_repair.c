#include "pool/sleep_repair.h"

CUresult
sleep_map_locked(struct pool *pool, struct span span,
		 const CUmemGenericAllocationHandle *pages)
{
	assert(span_bytes(pool->sleep.stray_mapping) == 0);
	return vmm_map_noting(&pool->pages.vmm, span, pages,
			      pool_page_bytes(pool),
			      &pool->sleep.stray_mapping);
}

void
sleep_close_staging_may_unlock(struct pool *pool, struct staging *staging)
{
	pool_unlock_for_driver(pool);
	bool is_finished = staging_close(staging);
	pool_relock(pool);
	pool->sleep.has_queued_copies = !is_finished;
}

static CUresult
finish_copies_may_unlock(struct pool *pool)
{
	/* A context's end runs its work. */
	CUcontext context = pool->context;
	pool_unlock_for_driver(pool);
	CUresult result = context ? context_wait(context) : CUDA_SUCCESS;
	pool_relock(pool);
	pool->sleep.has_queued_copies = result != CUDA_SUCCESS;
	return result;
}

CUresult
sleep_repair(struct pool *pool)
{
	pool_lock(pool);
	struct pool_sleep *sleep = &pool->sleep;
	CUresult result = sleep->has_queued_copies
				  ? finish_copies_may_unlock(pool)
				  : CUDA_SUCCESS;
	if (result == CUDA_SUCCESS && span_bytes(sleep->stray_mapping) > 0)
		result = CONTEXT_CALL(NULL, vmm_unmap(sleep->stray_mapping));
	if (result == CUDA_SUCCESS)
		sleep->stray_mapping = (struct span){0};
	pool_unlock(pool);
	return result;
}
