#include "frameworks/sampler.h"

#include "driver/capture.h"
#include "driver/fence.h"
#include "frameworks/adapter.h"

#define IDLE_LIMIT_US 300

static const struct adapter *const adapters[FRAMEWORK_COUNT] = {
	[FRAMEWORK_PYTORCH] = &pytorch_adapter,
	[FRAMEWORK_TENSORFLOW] = &tensorflow_adapter,
	[FRAMEWORK_JAX] = &jax_adapter,
	[FRAMEWORK_CUPY] = &cupy_adapter,
	[FRAMEWORK_PADDLE] = &paddle_adapter,
};

bool
sampler_has_empty_call(enum framework framework)
{
	return adapters[framework]->empty_cache;
}

/* The frameworks work in a device's primary context, and none selects it. */
struct primary_guard {
	struct context_guard guard;
	CUcontext context;
	int device;
};

static bool
primary_enter(struct primary_guard *primary, int device)
{
	unsigned flags;
	int is_active = 0;
	primary->device = device;
	if (!driver_is_loaded() ||
	    driver.primary_state(device, &flags, &is_active) != CUDA_SUCCESS ||
	    !is_active ||
	    driver.primary_retain(&primary->context, device) != CUDA_SUCCESS)
		return false;
	if (context_enter(&primary->guard, primary->context) == CUDA_SUCCESS)
		return true;
	driver.primary_release(device);
	return false;
}

static void
primary_leave(struct primary_guard *primary)
{
	context_leave(&primary->guard);
	driver.primary_release(primary->device);
}

void
sampler_read(struct framework_records *records, enum framework framework)
{
	const struct adapter *adapter = adapters[framework];
	struct primary_guard primary;
	if (!primary_enter(&primary, records->device))
		return;
	struct reading reading = {.now = FRAMEWORK_SAMPLE_UNKNOWN,
				  .peak_live_bytes = STAT_UNKNOWN,
				  .peak_held_bytes = STAT_UNKNOWN};
	/* A collection would run the job's finalizers on our thread. */
	bool was_collecting = adapter->keeps_gil && python.PyGC_Disable &&
			      python.PyGC_Disable();
	bool is_read = adapter->read(records->device, &reading);
	if (was_collecting)
		python.PyGC_Enable();
	primary_leave(&primary);
	if (is_read)
		frameworks_record(records, framework, &reading);
}

void
sampler_empty(struct framework_records *records, enum framework framework)
{
	struct primary_guard primary;
	if (!primary_enter(&primary, records->device))
		return;
	adapters[framework]->empty_cache();
	primary_leave(&primary);
}

bool
sampler_device_is_idle(struct framework_records *records)
{
	struct primary_guard primary;
	if (!primary_enter(&primary, records->device))
		return true;
	bool is_idle = fence_poll_context(primary.context, IDLE_LIMIT_US);
	primary_leave(&primary);
	return is_idle;
}
