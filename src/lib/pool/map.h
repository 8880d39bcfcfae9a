/* map.h: draws the pool's memory as a row of cells, for reports. */
#pragma once

#include "pool/types.h"

void map_draw_locked(const struct pool *pool, struct pool_map *map);
