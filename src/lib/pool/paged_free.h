/* paged_free.h: a freed segment's pages and holes go back to the arena. */
#pragma once

#include "pool/types.h"

/* Its pages become pending in a cache, or with NULL, ready. */
void paged_free_locked(struct pool *pool, struct block *block,
		       struct stream_cache *cache);
