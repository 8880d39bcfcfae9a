/* paged.h: when the free pages of paged segments go back. */
#pragma once

#include "common/delay.h"
#include "reclaim/pressure.h"

/* One device's timer. It starts zeroed. */
struct paged_timer {
	uint64_t seen_traffic;
	uint64_t quiet_since_ms;
	uint64_t next_look_ms;
	/* What was freed by then is owed to other processes. 0 for nothing. */
	uint64_t owed_from_ms;
	struct delay delay;
};

void paged_check(struct paged_timer *timer, struct device *device,
		 enum pressure_source pressure);
