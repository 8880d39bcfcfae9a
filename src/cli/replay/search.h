/* search.h: finds the smallest size at which something fits. */
#pragma once

#include <stdint.h>

#include "base/units.h"

/* The size of a device page: cards and caps count in nothing finer. */
#define SEARCH_STEP_BYTES (2 * MIB)

enum search_verdict {
	SEARCH_FITS,
	SEARCH_TOO_SMALL,
	SEARCH_STOP,
};

/*
 * Tries multiples of the step from `least_bytes`, below which nothing can fit,
 * to `most_bytes`. Returns a size that fitted while one step less did not, or
 * was under `least_bytes`. Fit is not always monotonic, so that is all it
 * promises. Returns 0 if the largest size failed too, or on SEARCH_STOP.
 */
uint64_t search_smallest(uint64_t least_bytes, uint64_t most_bytes,
			 enum search_verdict (*try_size)(uint64_t size_bytes,
							 void *context),
			 void *context);
