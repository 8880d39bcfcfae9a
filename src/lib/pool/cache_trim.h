/* cache_trim.h: giving back the free pages of paged segments. */
#pragma once

#include "pool/types.h"

/* The mapped free pages that only a wait for the device would put in reach. */
uint64_t cache_unfenced_bytes_locked(struct pool *pool);

/*
 * Both return whether every free so far is now fenced. The first never blocks
 * for longer than the limit.
 */
bool cache_poll_may_unlock(struct pool *pool, uint64_t limit_us);
bool cache_wait_may_unlock(struct pool *pool);
