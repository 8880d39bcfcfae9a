/* idle.h: when the job counts as idle on a device. */
#pragma once

#include "common/config.h"
#include "reclaim/release.h"

/* One device's timer. It starts zeroed. */
struct idle {
	uint64_t seen_activity;
	uint64_t quiet_since_ms;
};

/* Whether the job has left the pool alone since the last call. */
bool idle_observe(struct idle *idle, struct device *device);

/* Trims the pool if it has been left alone for POOL_IDLE_MS. */
void idle_check(const struct idle *idle, struct device *device);
