/* chunk.h: the pages that small and medium blocks share. */
#pragma once

#include "pool/types.h"

CUresult chunk_add_may_unlock(struct pool *pool,
			      const struct pool_request *request);

/* Turns empty vmm chunks back into large free ranges. */
bool chunk_purge_vmm_locked(struct pool *pool);
