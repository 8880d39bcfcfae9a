/* wait_reason.h: says why a wake has no room, and who holds it. */
#pragma once

#include "budget/ranking.h"
#include "device/device.h"

/*
 * `text` gets a clause that can follow "because". This may read the state
 * folder and ask NVML, so hold no lock.
 */
void wait_reason_write(struct device *device, const struct verdict *verdict,
		       char *text, size_t capacity);
