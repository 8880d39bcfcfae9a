/* NVML's memory queries, for a job that sizes itself by them. */
#include "driver/nvml.h"
#include "base/elf.h"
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
narrow(void *card, unsigned long long *total_bytes,
       unsigned long long *free_bytes)
{
	int (*get_uuid)(void *, char *, unsigned) =
		elf_symbol(NVML_SONAME, "nvmlDeviceGetUUID");
	char uuid[96];
	size_t share_total_bytes = *total_bytes;
	size_t share_free_bytes = *free_bytes;
	if (!get_uuid || get_uuid(card, uuid, sizeof(uuid)) != 0 ||
	    !meminfo_of_card(uuid, &share_free_bytes, &share_total_bytes))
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
