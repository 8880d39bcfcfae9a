/* tensors.h: the frameworks' tensors and segments, as the pool follows them. */
#pragma once

#include "pool/types.h"

/* Call when the block or the driver allocation at that address has gone. */
void tensors_remove_segment_locked(struct pool *pool, uint64_t address);

/* A tensor that was waiting for pages has them now. */
void tensors_note_backed_locked(struct pool *pool, struct pool_tensor *tensor);
