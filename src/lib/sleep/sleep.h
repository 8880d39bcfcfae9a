/* sleep.h: puts the job to sleep. The caller holds the background lock. */
#pragma once

#include "device/device.h"
#include "stats/sleep.h"

struct sleep_order {
	enum sleep_trigger trigger;
	struct device *device; /* NULL for all of every card. */
	uint64_t wanted_bytes; /* What is to leave that one. */
};

/* A job that is partly asleep sleeps further. This logs what it does. */
void sleep_now(const struct sleep_order *order, struct sleep_report *report);

/* Drops the copies of what a sleeping job has freed. */
void sleep_drop_freed(void);

/* Whether some pool is asleep. It needs no lock. */
static inline bool
sleep_has_begun(void)
{
	return sleep_totals.asleep_since_ms != 0;
}
