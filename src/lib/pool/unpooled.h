/* unpooled.h: counting the blocks that the driver serves. */
#pragma once

#include "base/hash.h"
#include "pool/pool.h"

/*
 * The pool's lock guards the device's counters, so blocks that the driver
 * serves are counted here too. Returns an added block's serial. The first one
 * takes the floor, as a pooled block would.
 */
uint64_t pool_count_unpooled(struct pool *pool, struct origin origin,
			     uint64_t size_bytes, bool is_added);

/*
 * These let a caller count a block and store its record under one hold of the
 * lock. The first gives the table for such records, which the lock guards.
 */
struct hash *pool_lock_unpooled(struct pool *pool);
void pool_unlock_unpooled(struct pool *pool);

uint64_t pool_add_unpooled_may_unlock(struct pool *pool, struct origin origin,
				      uint64_t size_bytes);
void pool_remove_unpooled_locked(struct pool *pool, struct origin origin,
				 uint64_t size_bytes);

/* Undoes a removal, after the driver has refused the free. */
void pool_restore_unpooled_locked(struct pool *pool, struct origin origin,
				  uint64_t size_bytes);
