#include "reclaim/release.h"

#include "device/mempools.h"
#include "driver/capture.h"
#include "log/log.h"
#include "process/lifecycle.h"

static void
run_pass(struct device *device, bool keeps_floor, bool may_wait,
	 const char *trigger)
{
	struct device_snapshot before;
	struct device_snapshot after;
	device_snapshot(device, false, &before);
	struct pool_trim pass = {keeps_floor, false, may_wait,
				 &background_interruptions};
	if (pool_trim(device->pool, &pass)) {
		device_snapshot(device, false, &after);
		log_defrag(&before, &after, trigger);
	}
}

void
upkeep_when_idle(struct device *device)
{
	if (!driver_is_loaded() || !capture_exclude())
		return;
	mempool_trim_idle(device);
	if (pool_needs_trim(device->pool) && pool_poll_until_idle(device->pool))
		run_pass(device, true, false, "idle");
	capture_allow();
}

bool
upkeep_now(struct device *device, bool keeps_floor)
{
	struct context_guard guard;
	if (!driver_is_loaded())
		return true;
	if (!capture_exclude())
		return false;
	pool_wait_for_frees(device->pool);
	if (!keeps_floor)
		mempool_make_room(device, pool_context(device->pool), true);
	if (background_begin()) {
		if (context_enter(&guard, NULL) == CUDA_SUCCESS) {
			run_pass(device, keeps_floor, true, "request");
			context_leave(&guard);
		}
		background_end();
	}
	capture_allow();
	return true;
}

void
upkeep_write_sample(void)
{
	for (struct device *device = device_first(); device;
	     device = device->next)
		mempool_refresh(device);
	struct snapshot_source devices = device_snapshots(false);
	log_sample(&devices);
}
