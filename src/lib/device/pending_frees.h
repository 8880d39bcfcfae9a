/*
 * pending_frees.h: a driver block that is freed in stream order is the process's
 * until the stream gets there, so it stays charged until then.
 */
#pragma once

#include "device/device.h"

/* Call after the driver has queued the free. */
void lingering_add(struct device *device, const struct place *order,
		   uint64_t charged_bytes);

/* Credits what has gone. Returns the bytes that still linger. */
uint64_t lingering_collect(struct device *device);

void lingering_forget_context(CUcontext context);
