/* lookup.h: the index of regions, by address. */
#pragma once

#include "pool/types.h"

void lookup_add_locked(struct pool *pool, struct region *region);
void lookup_remove_locked(struct pool *pool, struct region *region);

/* The region around an address that is no chunk, or NULL. */
struct region *lookup_range_locked(const struct pool *pool, uint64_t address);

/* The innermost region around an address, or NULL. */
struct region *lookup_region_locked(const struct pool *pool, uint64_t address);
