#include "frameworks/no_lines.h"

#include "common/config.h"
#include "device/device.h"

void
no_lines_check_mode(void)
{
	if (settings.stacks && settings.framework == MODE_IGNORE)
		WARN_ONCE(
			"POOL_STACKS names no lines under POOL_FRAMEWORK=ignore, which follows no tensors");
}

void
no_lines_check_python(bool was_found)
{
	if (settings.stacks && settings.framework != MODE_IGNORE && !was_found)
		WARN_ONCE(
			"POOL_STACKS names no lines, because no Python was running when the job started CUDA");
}

void
no_lines_check_frameworks(void)
{
	static atomic_uint warned = 1U << FRAMEWORK_PYTORCH;
	if (!settings.stacks)
		return;
	DEVICE_FOR_EACH (device)
		for (enum framework i = 0; i < FRAMEWORK_COUNT; i++)
			if (device->frameworks.users >> i & 1 &&
			    !(atomic_fetch_or(&warned, 1U << i) >> i & 1))
				message(LEVEL_WARN,
					"POOL_STACKS names no lines for %s; it follows only PyTorch's tensors",
					framework_names[i]);
}
