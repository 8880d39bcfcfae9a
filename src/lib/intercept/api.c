/* The functions of vrampool.h. */
#pragma GCC visibility push(default)
#include "vrampool.h"
#pragma GCC visibility pop

#include <string.h>

#include "common/config.h"
#include "device/mempools.h"
#include "device/refusal.h"
#include "process/background.h"
#include "reclaim/release.h"
#include "sleep/wake.h"
#include "stats/sleep.h"

const char *
vrampool_version(void)
{
	return VRAMPOOL_VERSION;
}

enum vrampool_status
vrampool_get_stats(int ordinal, struct vrampool_stats *stats, size_t size)
{
	if (!stats)
		return VRAMPOOL_INVALID_ARGUMENT;
	if (process_state != PROCESS_ACTIVE)
		return VRAMPOOL_INACTIVE;
	struct device *device = device_find(ordinal);
	if (!device)
		return VRAMPOOL_NO_DEVICE;

	struct pool_stats sampled;
	mempool_refresh(device);
	pool_sample_stats(device->pool, false, &sampled);
	const struct pool_stats *pool = &sampled;
	struct sleep_sample sleep;
	sleep_take_sample(&sleep);
	struct vrampool_stats known = {
		.total_bytes = device->budget.total_bytes,
		.cap_bytes = device->budget.cap_bytes,
		.live_bytes = pool->now.live_bytes,
		.peak_live_bytes = pool->counters.total.peak_live_bytes,
		.held_bytes = pool->now.held_bytes,
		.peak_held_bytes = pool->peak_held_bytes,
		.pool_free_bytes = pool->now.free_bytes,
		.largest_free_bytes = pool->now.largest_free_bytes,
		.stranded_bytes = pool->now.stranded_bytes,
		.fragmentation_percent = pool->now.fragmentation_percent,
		.peak_fragmentation_percent =
			pool->at_peak_fragmentation.fragmentation_percent,
		.allocations = pool->counters.total.allocations,
		.frees = pool->counters.frees,
		.pool_hits = pool->counters.hits,
		.refusals = refusal_count(device),
		.defrag_passes = pool->counters.passes,
		.sleeping_bytes = device->budget.sleeping_bytes,
		.spilled_bytes = device->budget.spilled_bytes,
		.peak_spilled_bytes = device->budget.peak_spilled_bytes,
		.sleeps = sleep.sleep_count,
		.wakes = sleep.wake_count,
		.asleep_seconds = (double)sleep.slept_ms / 1000,
		.waited_seconds = (double)sleep.waited_ms / 1000,
	};
	/* The caller may have been built against an older or newer header. */
	memset(stats, 0, size);
	memcpy(stats, &known, size < sizeof(known) ? size : sizeof(known));
	return VRAMPOOL_OK;
}

static enum vrampool_status
run_passes(int ordinal, bool keeps_floor)
{
	if (process_state != PROCESS_ACTIVE)
		return VRAMPOOL_INACTIVE;
	if (ordinal != VRAMPOOL_ALL_DEVICES && !device_find(ordinal))
		return VRAMPOOL_NO_DEVICE;
	DEVICE_FOR_EACH (device)
		if ((ordinal == VRAMPOOL_ALL_DEVICES ||
		     ordinal == device->ordinal) &&
		    !release_on_request(device, keeps_floor))
			return VRAMPOOL_BUSY;
	return VRAMPOOL_OK;
}

/* It maps pages, which a sleep must not meet halfway. */
enum vrampool_status
vrampool_defragment(int ordinal)
{
	if (process_state != PROCESS_ACTIVE)
		return VRAMPOOL_INACTIVE;
	if (wake_enter() != CUDA_SUCCESS)
		return VRAMPOOL_BUSY;
	enum vrampool_status status = run_passes(ordinal, true);
	wake_leave();
	return status;
}

enum vrampool_status
vrampool_release(int ordinal)
{
	return run_passes(ordinal, false);
}

enum vrampool_status
vrampool_write_report(void)
{
	if (process_state != PROCESS_ACTIVE)
		return VRAMPOOL_INACTIVE;
	background_log_sample();
	return VRAMPOOL_OK;
}
