/* floor.h: memory that the pool takes before it is needed, and keeps. */
#pragma once

#include "pool/compact.h"

/* As much of what the floor lacks as the card can spare. */
uint64_t floor_refill_bytes(const struct pool *pool);

void floor_take_may_unlock(struct pool *pool);

/* The same, in this thread's context if the pool has none yet. */
void floor_take_here_may_unlock(struct pool *pool);

void floor_refill_may_unlock(struct pass *pass);

/* Maps what the floor lacks after reserves were traded for `block`. */
void floor_map_reserve_may_unlock(struct pool *pool, struct range *block);

/* Takes what the floor lacks as a reserve, where paging has released it. */
void floor_hold_locked(struct pool *pool);

/* Has the floor taken again at the next request. */
void floor_reset_locked(struct pool *pool);
