/* neighbours.h: asks other processes on a card for memory, and answers them. */
#pragma once

#include "device/device.h"

/* It starts zeroed. */
struct neighbour_request {
	uint64_t number;
	uint64_t deadline_ms;
	bool is_answered;
	/* Sleepers are asked only while some member has a status. */
	bool is_published;
	bool is_over;
	uint8_t outlook;
	uint8_t miss_count; /* Of the tries that failed with room in sight. */
	uint64_t began_ms;
	uint64_t guess_bytes;
	uint64_t least_lacking_bytes;
	uint64_t most_copied_bytes;
};

/* What a failing request needs beside the process's own free memory. */
struct neighbour_want {
	CUcontext context;   /* It may be NULL. */
	uint64_t size_bytes; /* 0 where only the driver knows. */
	uint64_t own_bytes;
	bool spares_sleepers;
};

/*
 * Asks, and waits a moment for memory to come. Call it again after each try. It
 * gives false once all have given their free memory and none will sleep, or
 * when nothing has come for a bounded time.
 */
bool neighbours_ask(struct device *device, struct neighbour_request *request,
		    const struct neighbour_want *want);

/* For a request that has ended, either way. */
void neighbours_end(struct device *device, struct neighbour_request *request);

/*
 * Suspends a floor that has hardly been used while other ranks of the job need
 * the room, and resumes it after. Returns whether this call suspended it.
 */
bool neighbours_share_floor(struct device *device);

/* For the background thread. */
void neighbours_answer(struct device *device);
