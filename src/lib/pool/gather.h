/* gather.h: makes one block of the vmm arena out of several free ranges. */
#pragma once

#include "pool/runs.h"

/* From one run, or a free part of a view, with no mapping. Or NULL. */
struct block *gather_mapped_locked(struct pool *pool,
				   const struct pool_request *request,
				   struct runs *runs);

/* From what has been chosen, mapped in an unused view or a new one. Or NULL. */
struct block *gather_by_mapping_may_unlock(struct pool *pool,
					   const struct pool_request *request,
					   const struct runs *runs,
					   struct view *view);
