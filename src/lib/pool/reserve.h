/* reserve.h: floor memory of the vmm arena that is not mapped yet. */
#pragma once

#include "pool/types.h"

/* Takes what it can of a floor that is too large to map at once. */
void reserve_take_locked(struct pool *pool, uint64_t floor_bytes);
bool reserve_add_locked(struct pool *pool, uint64_t size_bytes);
uint64_t reserve_release_one_locked(struct pool *pool);
