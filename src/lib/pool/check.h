/* check.h: recomputes what the pool caches. */
#pragma once

#include "pool/types.h"

/* Returns what is wrong, or NULL. It passes while an operation is half done. */
const char *check_pool_locked(struct pool *pool);
