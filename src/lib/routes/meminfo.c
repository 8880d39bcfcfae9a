#include "routes/meminfo.h"

#include <string.h>

#include "base/units.h"
#include "device/mempools.h"
#include "process/lifecycle.h"

/* CUDA and NVML number cards differently. NULL for one that CUDA hides. */
static struct device *
device_with_uuid(const char *uuid)
{
	int count = 0;
	driver.device_count(&count);
	for (int ordinal = 0; ordinal < count; ordinal++) {
		char candidate[DRIVER_UUID_BYTES];
		struct device *device;
		driver_uuid(ordinal, candidate);
		if (strcmp(candidate, uuid) == 0 &&
		    device_get(ordinal, &device) == CUDA_SUCCESS)
			return device;
	}
	return NULL;
}

bool
share_of_card(const char *uuid, size_t *free_bytes, size_t *total_bytes)
{
	if (process_state == PROCESS_ACTIVE && driver_is_loaded()) {
		struct device *device = device_with_uuid(uuid);
		if (!device || !budget_is_capped(&device->budget))
			return false;
		mempool_refresh(device);
		device_adjust_memory_info(device, free_bytes, total_bytes);
		return true;
	}

	/* Until CUDA starts, no ordinal is known, and nothing is held. */
	if (process_state == PROCESS_NEW)
		config_load();
	uint64_t cap_bytes = options_cap_bytes(&settings, -1, *total_bytes);
	if (settings.disable || cap_bytes == *total_bytes)
		return false;
	*total_bytes = cap_bytes;
	*free_bytes = min_u64(*free_bytes, cap_bytes);
	return true;
}
