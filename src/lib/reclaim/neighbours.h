/* neighbours.h: sharing a card with other processes. */
#pragma once

#include "device/device.h"

/* Ends the process with status 78 if a group's limit cannot be held. */
void company_join(struct device *device);

/*
 * Asks the other processes for their free memory, and calls `retry` as they
 * give it, until that returns true or a bounded time has passed.
 */
bool company_ask(struct device *device, bool (*retry)(void *argument),
		 void *argument);

/*
 * For the background thread: answers requests, and gives back under pressure.
 * `reclaim` is called first for a request, to free what else can be freed.
 */
void company_serve(struct device *device, uint64_t now_ms,
		   void (*reclaim)(struct device *device));
