/*
 * steady_fit.h: a best fit that depends only on which memory a stream may use.
 *
 * A view serves again only if the job's next step lays its blocks out as the
 * last one did. fit.h does not promise that: it sees a stream's pending ranges
 * apart from the ready ones beside them, so its choice follows the GPU's
 * progress. This search is slower, and is used only where it can save mappings.
 */
#pragma once

#include "pool/types.h"

/* Whether the vmm arena's large blocks are to be placed so. */
bool steady_fit_applies_locked(const struct pool *pool,
			       const struct stream_cache *cache);

/* Takes from the shortest run that fits, the highest of equals; or is NULL. */
struct range *steady_fit_take_locked(struct pool *pool,
				     const struct stream_cache *cache,
				     uint64_t size_bytes);
