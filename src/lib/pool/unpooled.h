/* unpooled.h: counting the blocks that the driver serves. */
#pragma once

#include "pool/pool.h"

/*
 * The pool's lock guards the device's counters, so blocks that the driver
 * serves are counted here too. Returns an added block's serial. The first one
 * takes the floor, as a pooled block would.
 */
uint64_t pool_count_unpooled(struct pool *pool, struct origin origin,
			     uint64_t size_bytes, bool is_added);
