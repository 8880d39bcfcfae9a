/* release.h: defragmenting and giving back, with their records in the log. */
#pragma once

#include "device/device.h"

/*
 * Runs a pass if there is something to do and the device has no work pending.
 * The caller is inside background_begin().
 */
void upkeep_when_idle(struct device *device);

/* Waits for pending frees, then runs a pass. False during a capture. */
bool upkeep_now(struct device *device, bool keeps_floor);

void upkeep_write_sample(void);
