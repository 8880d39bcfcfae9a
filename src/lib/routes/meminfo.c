/* Queries about free and total memory, answered within the cap. */
#include <string.h>

#include "budget/cap.h"
#include "common/config.h"
#include "device/mempools.h"
#include "device/overhead.h"
#include "device/setup.h"
#include "device/supply.h"
#include "routes/cudnn_probe.h"
#include "routes/routes.h"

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
meminfo_of_card(const char *uuid, size_t *free_bytes, size_t *total_bytes)
{
	if (process_state == PROCESS_ACTIVE && driver_is_loaded()) {
		struct device *device = device_with_uuid(uuid);
		if (!device || !budget_is_capped(&device->budget))
			return false;
		mempool_refresh(device);
		supply_adjust_memory_info(device, free_bytes, total_bytes);
		return true;
	}

	/* Until CUDA starts, no ordinal is known, and nothing is held. */
	if (process_state == PROCESS_NEW)
		config_load();
	uint64_t cap_bytes = cap_limit_bytes(-1, *total_bytes);
	if (settings.disable || cap_bytes == *total_bytes)
		return false;
	*total_bytes = cap_bytes;
	*free_bytes = min_u64(*free_bytes, cap_bytes);
	return true;
}

CUresult
route_mem_get_info(size_t *free_bytes, size_t *total_bytes)
{
	this_thread.was_served = true;
	CUresult result = driver.mem_get_info(free_bytes, total_bytes);
	struct stream_ref stream;
	struct device *device;
	if (result == CUDA_SUCCESS)
		result = device_of_thread(&stream, &device);
	if (result != CUDA_SUCCESS)
		return result;

	if (!device->is_used)
		overhead_measure_first(device);
	mempool_refresh(device);
	supply_adjust_memory_info(device, free_bytes, total_bytes);
	if (!free_bytes)
		return CUDA_SUCCESS;
	/* Scripts add PyTorch's free cache, which includes absent pages. */
	*free_bytes = sub_saturating(*free_bytes,
				     pool_read_absent_bytes(device->pool));
	probe_note_free_memory(*free_bytes);
	device->reported_free_bytes = *free_bytes;
	return CUDA_SUCCESS;
}

CUresult
route_device_total(size_t *total_bytes, CUdevice ordinal)
{
	CUresult result = driver.device_total(total_bytes, ordinal);
	const struct device *device = device_find(ordinal);
	if (result == CUDA_SUCCESS)
		*total_bytes = device ? device->budget.cap_bytes
				      : cap_limit_bytes(ordinal, *total_bytes);
	return result;
}
