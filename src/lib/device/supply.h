/* supply.h: what a device could give this process. */
#pragma once

#include "device/device.h"

struct supply {
	uint64_t available_bytes; /* Left under the cap. */
	uint64_t card_free_bytes; /* Less what a higher priority waits for. */
	uint64_t claimed_bytes;   /* That part of the card's free memory. */
	uint64_t spare_bytes;     /* Held by this process, and free. */
	/* The caller's own limit lets it have none of these. */
	bool is_at_frameworks_limit;
};

/* `context` may be NULL. */
struct supply supply_measure(struct device *device, CUcontext context);

/* What can be had without freeing anything. */
static inline uint64_t
supply_unheld_bytes(const struct supply *supply)
{
	return min_u64(supply->available_bytes, supply->card_free_bytes);
}

/* Turns the card's figures into this process's. Either may be NULL. */
void supply_adjust_memory_info(struct device *device, size_t *free_bytes,
			       size_t *total_bytes);
