/* first_use.h: what must happen before a device's first allocation. */
#pragma once

#include "device/overhead.h"
#include "frameworks/monitor.h"
#include "reclaim/neighbours.h"

static inline void
first_use_note(struct device *device)
{
	if (device->is_used)
		return;
	overhead_measure_first(device);
	neighbours_share_floor(device);
	device->is_used = true;
	monitor_note_first_use();
}
