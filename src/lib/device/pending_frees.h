/*
 * pending_frees.h: a driver block that is freed in stream order is the
 * process's until the stream gets there, so it stays charged until then.
 */
#pragma once

#include "device/device.h"

/*
 * Call after the driver has queued the free. If `stream` has no handle, the
 * memory goes back after all the work of its context.
 */
void pending_frees_add(struct device *device, const struct stream_ref *stream,
		       uint64_t charged_bytes);

/* Call before an allocation, so that its peak leaves out what has gone. */
void pending_frees_poll(void);

/* Credits what has gone. Returns the bytes that are still pending. */
uint64_t pending_frees_collect(struct device *device);

/*
 * Waits for the device's oldest frees until its cap has that much room. Returns
 * whether it has waited.
 */
bool pending_frees_wait(struct device *device, uint64_t size_bytes);

void pending_frees_forget_context(CUcontext context);
