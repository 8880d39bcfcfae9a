/* NVML's memory queries, for a job that sizes itself by them. */
#include "driver/nvml.h"

#include <string.h>

#include "base/elf.h"
#include "common/config.h"
#include "device/device.h"
#include "routes/routes.h"

int hook_nvml_memory(void *card, struct nvml_memory *memory);
int hook_nvml_memory_v2(void *card, struct nvml_memory_v2 *memory);

static int
call_real(const char *name, void *card, void *memory)
{
	int (*real)(void *, void *) = elf_symbol(NVML_SONAME, name);
	return real ? real(card, memory) : NVML_NO_LIBRARY;
}

static bool
has_joined(const char *uuid)
{
	DEVICE_FOR_EACH (device)
		if (strcmp(device->uuid, uuid) == 0)
			return process_state == PROCESS_ACTIVE;
	return false;
}

/* A monitor is shown what its group holds, although it is no member. */
static bool
narrow_to_group(const char *uuid, size_t *free_bytes, size_t *total_bytes)
{
	uint64_t limit_bytes =
		options_group_limit_bytes(&settings, -1, UINT64_MAX);
	uint64_t charged_bytes;
	if (settings.disable || !*settings.group || has_joined(uuid) ||
	    !group_observe(settings.state_dir, uuid, settings.group,
			   &limit_bytes, &charged_bytes))
		return false;
	*total_bytes = min_u64(*total_bytes, limit_bytes);
	*free_bytes = min_u64(min_u64(*free_bytes, *total_bytes),
			      sub_saturating(limit_bytes, charged_bytes));
	return true;
}

static bool
narrow(void *card, unsigned long long *total_bytes,
       unsigned long long *free_bytes)
{
	int (*get_uuid)(void *, char *, unsigned) =
		elf_symbol(NVML_SONAME, "nvmlDeviceGetUUID");
	char uuid[96];
	size_t share_total_bytes = *total_bytes;
	size_t share_free_bytes = *free_bytes;
	if (!get_uuid || get_uuid(card, uuid, sizeof(uuid)) != 0)
		return false;
	nvml_rename_card(uuid);
	bool is_capped =
		meminfo_of_card(uuid, &share_free_bytes, &share_total_bytes);
	if (!narrow_to_group(uuid, &share_free_bytes, &share_total_bytes) &&
	    !is_capped)
		return false;
	*total_bytes = share_total_bytes;
	*free_bytes = share_free_bytes;
	return true;
}

int
hook_nvml_memory(void *card, struct nvml_memory *memory)
{
	int result = call_real("nvmlDeviceGetMemoryInfo", card, memory);
	if (result == 0 &&
	    narrow(card, &memory->total_bytes, &memory->free_bytes))
		memory->used_bytes = memory->total_bytes - memory->free_bytes;
	return result;
}

int
hook_nvml_memory_v2(void *card, struct nvml_memory_v2 *memory)
{
	int result = call_real("nvmlDeviceGetMemoryInfo_v2", card, memory);
	if (result == 0 &&
	    narrow(card, &memory->total_bytes, &memory->free_bytes)) {
		memory->reserved_bytes = 0;
		memory->used_bytes = memory->total_bytes - memory->free_bytes;
	}
	return result;
}
