/* pin.h: blocks that another process has open. */
#pragma once

#include "pool/types.h"

/* Takes a pinned block that the job frees. */
CUresult pin_keep_may_unlock(struct pool *pool, struct block *block,
			     const struct stream_ref *stream);
struct block *pin_kept_block_locked(struct pool *pool, uint64_t address);
void pins_forget_context_locked(struct pool *pool, CUcontext context);

/* Visits every pinned block, freed or not. */
void pins_for_each_locked(struct pool *pool,
			  void (*visit)(struct block *block, void *argument),
			  void *argument);
