/* snapshot.h: copies a device's figures, for the log and vrampool.h. */
#pragma once

#include "device/device.h"

/* For exit paths, `is_urgent` waits for no lock for long. */
void device_snapshot(struct device *device, bool is_urgent,
		     struct device_snapshot *snapshot);
struct snapshot_source device_snapshots(bool is_urgent);
