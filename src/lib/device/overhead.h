/* overhead.h: what the process costs a card beyond its allocations. */
#pragma once

#include "device/device.h"

/* Call before a device's first allocation, when its context exists. */
void overhead_measure_first(struct device *device);

/* For the background thread, since modules and graphs load unseen. */
void overhead_start(void);
void overhead_measure(struct device *device);
