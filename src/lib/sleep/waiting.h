/* waiting.h: a wake's wait for room on a card. It is for the waking thread. */
#pragma once

#include "device/device.h"
#include "reclaim/neighbours.h"
#include "stats/sleep.h"

/* It starts zeroed, but for the deadline. */
struct waiting {
	uint64_t deadline_ms; /* UINT64_MAX is none. */
	struct neighbour_request request;
};

/* Whether a try is worth making on that card, and it is this job's turn. */
bool waiting_may_take_room(struct waiting *waiting, struct device *device);

/*
 * Asks for the room that a try has lacked, and waits until another is due.
 * After the deadline it gives false, and fills in the report's obstacle.
 */
bool waiting_for_room(struct waiting *waiting, struct device *device,
		      struct wake_report *report);

/* Returns how long it has waited, if at all. */
uint64_t waiting_end(struct waiting *waiting);
