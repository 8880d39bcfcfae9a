/*
 * sleep_repair.h: what a sleep or a wake could not undo, because the driver
 * went on failing. It is noted, and undone first at the next try.
 */
#pragma once

#include "driver/staging.h"
#include "pool/types.h"

/* As vmm_map(), with one page for each handle. */
CUresult sleep_map_locked(struct pool *pool, struct span span,
			  const CUmemGenericAllocationHandle *pages);

void sleep_close_staging_may_unlock(struct pool *pool, struct staging *staging);

/* No page may move until it has succeeded. */
CUresult sleep_repair(struct pool *pool);
