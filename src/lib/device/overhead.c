#include "device/overhead.h"

#include "common/config.h"
#include "device/mempools.h"
#include "driver/nvml.h"

/* With no cap it is only reported, so one round in this many will do. */
#define UNCAPPED_PERIOD 20

void
overhead_start(void)
{
	if (!settings.overhead.is_set && driver_is_loaded())
		nvml_load();
}

static void
measure(struct device *device)
{
	if (settings.overhead.is_set || !*device->uuid)
		return;
	struct budget *budget = &device->budget;
	mempool_refresh(device);
	uint64_t held_bytes = budget->held_bytes;
	uint64_t used_bytes;
	if (budget->charged_bytes != held_bytes ||
	    !nvml_process_bytes(device->uuid, &used_bytes))
		return;

	/*
	 * The two figures must be of one moment. Less than we hold means
	 * another process with our number, in another PID namespace.
	 */
	mempool_refresh(device);
	if (used_bytes >= held_bytes && budget->held_bytes == held_bytes &&
	    budget->charged_bytes == held_bytes)
		budget_set_overhead(budget, used_bytes - held_bytes);
}

void
overhead_measure(struct device *device)
{
	/* NVML's query can take milliseconds of a lock in the driver. */
	static unsigned round_count;
	const struct budget *budget = &device->budget;
	round_count += device == device_first();
	if (device->is_used &&
	    (budget_is_capped(budget) || round_count % UNCAPPED_PERIOD == 0 ||
	     (!budget->is_overhead_known && round_count < UNCAPPED_PERIOD)))
		measure(device);
}

void
overhead_measure_first(struct device *device)
{
	/* With no cap it is only reported, which is not worth a wait. */
	if (settings.overhead.is_set || !budget_is_capped(&device->budget))
		return;
	nvml_await();
	measure(device);
}
