/* free.h: the end of a live block. */
#pragma once

#include "pool/types.h"

/* Takes a block that has left its table. With no cache, it becomes ready. */
void free_block_locked(struct pool *pool, struct block *block,
		       struct stream_cache *cache);
