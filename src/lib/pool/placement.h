/* placement.h: where the vmm arena puts what no free range fits. */
#pragma once

#include "pool/types.h"

CUresult placement_take_large_locked(struct pool *pool,
				     const struct pool_request *request,
				     struct stream_cache *cache,
				     struct range **range);
CUresult placement_take_page_locked(struct pool *pool,
				    const struct pool_request *request,
				    struct range **range);
