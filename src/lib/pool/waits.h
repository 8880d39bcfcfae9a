/* waits.h: the other streams' pending memory that a request may take. */
#pragma once

#include "pool/types.h"

/* The epoch up to which a cache's frees may be waited for, or 0. */
uint64_t waits_epoch_of(const struct pool_waits *waits,
			const struct stream_cache *cache);
