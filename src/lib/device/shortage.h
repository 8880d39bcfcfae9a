/* shortage.h: gathers what the advice for a refusal depends on. */
#pragma once

#include "base/advice_shortage.h"
#include "device/device.h"

/* No card has this much, and sums of it do not overflow. */
#define MOST_REQUEST_BYTES (UINT64_C(1) << 60)

struct advice_job shortage_job(const struct device *device,
			       const struct pool_stats *pool);

/* It names no neighbour yet. Its text is the refusal's, or constant. */
void shortage_describe(struct device *device, const struct refusal *refusal,
		       const struct pool_stats *pool, uint64_t spare_bytes,
		       struct advice_shortage *shortage);

/* These may read the state folder and ask NVML, so hold no lock. */
void shortage_find_neighbours(const struct device *device,
			      struct advice_neighbours *all);
void shortage_advise(struct device *device, struct advice_shortage *shortage,
		     struct advice *advice);
