/* round_trip.h: tries the route of a sleep and a wake before it is trusted. */
#pragma once

#include "driver/staging.h"
#include "pool/sleep.h"
#include "pool/types.h"

/*
 * Sets the pool's verdict, unless it has one. An error gives none. On a full
 * card it uses `live_page`, which nothing else may be using, and whose bytes
 * stay as they are.
 */
void round_trip_locked(struct pool *pool, struct staging *staging,
		       uint64_t live_page, struct pool_sleep_result *result);
