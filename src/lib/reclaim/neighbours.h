/* neighbours.h: asks other processes on a card for memory, and answers them. */
#pragma once

#include "device/device.h"

/* It starts zeroed. */
struct neighbour_request {
	uint64_t number;
	uint64_t deadline_ms;
	bool is_answered;
};

/*
 * Asks, and waits a moment for memory to come. Call it again after each try. It
 * gives false once all have answered, or a bounded time has passed.
 */
bool neighbours_ask(struct device *device, struct neighbour_request *request);

/*
 * Suspends a floor that has hardly been used while other ranks of the job need
 * the room, and resumes it after. Returns whether this call suspended it.
 */
bool neighbours_share_floor(struct device *device);

/* For the background thread. */
void neighbours_answer(struct device *device);
