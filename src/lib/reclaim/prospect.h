/* prospect.h: whether this process will get the room that it needs on a card.
 */
#pragma once

#include "budget/ranking.h"
#include "device/device.h"

/* The card's figure is 0 if it cannot be read. `context` may be NULL. */
struct free_room prospect_measure(struct device *device, CUcontext context);

/*
 * Reads the ledger, fills in the need's room, and judges it. It publishes
 * nothing. `request` is the number that the need began with, or 0.
 */
struct verdict prospect_judge(struct device *device, CUcontext context,
			      struct need *need, uint64_t request);
