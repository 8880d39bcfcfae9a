/* growth.h: serves a request that no free range of the vmm arena fits. */
#pragma once

#include "pool/types.h"

/* Unless it `may_gather`, the block gets one range at its home addresses. */
CUresult growth_take_may_unlock(struct pool *pool,
				const struct pool_request *request,
				bool may_gather, struct block **block);

/*
 * Call after a miss that was served from memory that the pool had, with a
 * guess at how many ranges and slots were pending in the shards.
 */
void growth_note_reuse_locked(struct pool *pool,
			      const struct pool_request *request,
			      size_t range_count);

/* Whether such misses are so frequent that this one should get new pages. */
bool growth_is_preferred_locked(struct pool *pool,
				const struct pool_request *request);
