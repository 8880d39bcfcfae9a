/* growth.h: serves a request that no free range of the vmm arena fits. */
#pragma once

#include "pool/types.h"

/* With `prefers_growth`, no view is looked for. */
CUresult growth_take_may_unlock(struct pool *pool,
				const struct pool_request *request,
				bool prefers_growth, struct block **block);
