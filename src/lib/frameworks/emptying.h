/* emptying.h: whether a cache that is not paged may be emptied. */
#pragma once

#include "device/device.h"

/* What is known now of each framework on a device. */
void emptying_read(struct device *device,
		   struct framework_stats stats[FRAMEWORK_COUNT]);

/* What emptying a cache could give back; 0 if it must not be emptied. */
uint64_t emptying_gain_bytes(enum framework framework,
			     const struct framework_stats *stats);

/* Why that is 0 for a cache with free memory, or NULL if it is not. */
const char *emptying_obstacle(enum framework framework,
			      const struct framework_stats *stats);

/* Whether the settings have a framework's cache emptied while the job idles. */
bool emptying_suits_idle(enum framework framework);

/* Whether no device has work pending, for which an emptying would wait. */
bool emptying_finds_no_work(void);

/* Whether every device has had no tensor for so long, and its GPU is idle. */
bool emptying_finds_idle(uint64_t quiet_ms);

/*
 * For the background thread. Returns whether to empty the caches now, and if
 * so, the quiet time that this rests on. It logs why a cache is left instead.
 */
bool emptying_is_due(bool has_python, bool is_for_neighbour,
		     uint64_t *quiet_ms);
