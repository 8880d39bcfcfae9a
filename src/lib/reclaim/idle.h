/* idle.h: when the job counts as idle on a device. */
#pragma once

#include "common/config.h"
#include "common/delay.h"
#include "reclaim/release.h"

/* One device's timer. It starts zeroed. */
struct idle {
	uint64_t seen_activity;
	uint64_t quiet_since_ms;
	/* Of passes that gave memory back, against the bytes taken since. */
	struct delay release;
	/* Of those that only moved pages, against the pool's misses since. */
	struct delay compaction;
};

/* Whether the job has left the pool alone since the last call. */
bool idle_observe(struct idle *idle, struct device *device);

/* Trims the pool if it has been left alone for long enough. */
void idle_check(struct idle *idle, struct device *device);
