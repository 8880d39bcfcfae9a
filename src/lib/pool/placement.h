/* placement.h: where the vmm arena puts what no free range fits. */
#pragma once

#include "pool/types.h"

/* A page that two paged segments share could never be evicted. */
static inline uint64_t
placement_alignment_bytes(const struct pool *pool,
			  const struct pool_request *request)
{
	return request->origin.cache == CACHE_PAGED &&
			       request->size_bytes % pool_page_bytes(pool) == 0
		       ? pool_page_bytes(pool)
		       : HEAP_UNIT_BYTES;
}

/* The pages that a large block would need, in its best place. */
uint64_t placement_missing_bytes_locked(struct pool *pool,
					const struct pool_request *request);

/* To stay apart from other threads' memory, it may take more pages. */
CUresult placement_take_large_may_unlock(struct pool *pool,
					 const struct pool_request *request,
					 bool may_stay_apart,
					 struct range **range);
CUresult placement_take_page_may_unlock(struct pool *pool,
					const struct pool_request *request,
					struct range **range);
