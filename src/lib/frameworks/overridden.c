#include "frameworks/overridden.h"

#include <stdlib.h>
#include <string.h>

#include "base/elf.h"
#include "base/message.h"
#include "frameworks/environment.h"

static bool
is_for_native_cache(const char *text)
{
	return text && *text && !strstr(text, PYTORCH_ORDERED_BACKEND);
}

void
overridden_check_pytorch(const char *latest)
{
	if (environment_chooser(FRAMEWORK_PYTORCH) == CHOSEN_BY_USER)
		return;
	const char *const texts[] = {getenv("PYTORCH_CUDA_ALLOC_CONF"),
				     getenv("PYTORCH_ALLOC_CONF"), latest};
	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		if (is_for_native_cache(texts[i]))
			WARN_ONCE(
				"the job's allocator setting \"%s\" does not reach PyTorch's cache, which POOL_FRAMEWORK=takeover had replaced by then; set it before torch is imported, or use GROWTH_MODE=elastic",
				texts[i]);
	if (environment_has_memory_saver())
		WARN_ONCE(
			"torch_memory_saver's pause() frees nothing under POOL_FRAMEWORK=takeover; use GROWTH_MODE=elastic");
}

void
overridden_check_floor(void)
{
	static _Atomic uint64_t seen_generation;
	uint64_t floor_bytes = 0;
	DEVICE_FOR_EACH (device)
		floor_bytes = max_u64(floor_bytes, device->floor_bytes);
	if (floor_bytes == 0)
		return;
	uint64_t generation = elf_generation();
	if (atomic_exchange(&seen_generation, generation) != generation &&
	    environment_has_memory_saver())
		WARN_ONCE(
			"what torch_memory_saver's pause() frees goes back into the floor of %s, and not to other processes; use GROWTH_MODE=elastic with no floor",
			units_bytes(floor_bytes).text);
}

void
overridden_check_arena(const struct device *device, enum framework framework,
		       uint64_t threshold_bytes)
{
	if (environment_wants_unified_memory())
		WARN_ONCE(
			"TF_FORCE_UNIFIED_MEMORY has no effect on %s, whose arena vrampool had replaced by then; set it before the process starts",
			framework_names[framework]);
	else if (threshold_bytes > device->budget.cap_bytes)
		WARN_ONCE(
			"%s has asked for %s and can get only %s, because vrampool has replaced its arena; for unified memory use POOL_FRAMEWORK=cooperate",
			framework_names[framework],
			units_bytes(threshold_bytes).text,
			units_bytes(device->budget.cap_bytes).text);
}
