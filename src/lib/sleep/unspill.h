/* unspill.h: when spilled pages come back to the card. */
#pragma once

#include "device/device.h"

/* For each tick of the background thread, which holds its lock. */
void unspill_check(void);

/*
 * Brings back the pages of a block that is about to be exported, or warns and
 * fails. The caller is inside the gate, and holds no lock of ours. Other calls
 * of the job may overtake it.
 */
CUresult unspill_for_export(struct device *device, uint64_t address);
