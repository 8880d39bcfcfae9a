#include "frameworks/sampler.h"

#include "base/clock.h"
#include "base/units.h"
#include "driver/capture.h"
#include "driver/fence.h"
#include "frameworks/adapter.h"

/* Scans hold the GIL, so they get one part in this many of the time. */
#define SCAN_TIME_DIVISOR 500

#define IDLE_LIMIT_US 300

static const struct adapter *const adapters[FRAMEWORK_COUNT] = {
	[FRAMEWORK_PYTORCH] = &pytorch_adapter,
	[FRAMEWORK_TENSORFLOW] = &tensorflow_adapter,
	[FRAMEWORK_JAX] = &jax_adapter,
	[FRAMEWORK_CUPY] = &cupy_adapter,
	[FRAMEWORK_PADDLE] = &paddle_adapter,
};

static const struct framework_sample unknown_sample = FRAMEWORK_SAMPLE_UNKNOWN;

bool
sampler_can_empty(struct framework_records *records, enum framework framework)
{
	mutex_lock(&records->lock);
	bool is_uncached = records->stats[framework].is_uncached;
	mutex_unlock(&records->lock);
	/* A graph's replays use memory without any sign of traffic. */
	return adapters[framework]->empty_cache && !is_uncached &&
	       !capture_has_happened();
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

/* A scan is worth its time at a new peak, and once the job has gone quiet. */
static bool
wants_scan(struct framework_records *records, enum framework framework,
	   const struct reading *reading)
{
	mutex_lock(&records->lock);
	const struct framework_stats *stats = &records->stats[framework];
	bool is_wanted = clock_now_us() >= records->next_scan_us &&
			 (framework_is_higher(&reading->now, &stats->at_peak) ||
			  (records->traffic[framework] == reading->traffic &&
			   stats->now.largest_free_bytes == STAT_UNKNOWN));
	mutex_unlock(&records->lock);
	return is_wanted;
}

static void
scan_blocks(struct framework_records *records, enum framework framework,
	    struct reading *reading)
{
	uint64_t began_us = clock_now_us();
	adapters[framework]->scan_blocks(records->device, reading);
	uint64_t now_us = clock_now_us();
	mutex_lock(&records->lock);
	records->next_scan_us =
		now_us + (now_us - began_us) * SCAN_TIME_DIVISOR;
	mutex_unlock(&records->lock);
}

bool
sampler_could_deadlock(enum framework framework)
{
	return adapters[framework]->could_deadlock &&
	       adapters[framework]->could_deadlock();
}

static bool
read_in_context(struct framework_records *records, enum framework framework,
		bool is_thorough, struct reading *reading)
{
	const struct adapter *adapter = adapters[framework];
	*reading = (struct reading){.now = unknown_sample,
				    .peak_live_bytes = STAT_UNKNOWN,
				    .peak_held_bytes = STAT_UNKNOWN,
				    .peak_stranded_bytes = STAT_UNKNOWN};
	if (!is_thorough && sampler_could_deadlock(framework)) {
		mutex_lock(&records->lock);
		records->stats[framework].now = unknown_sample;
		mutex_unlock(&records->lock);
		return false;
	}
	/* A collection would run the job's finalizers on our thread. */
	bool was_collecting = adapter->keeps_gil && python.PyGC_Disable &&
			      python.PyGC_Disable();
	bool is_read = adapter->read(records->device, reading);
	bool is_complete = !adapter->scan_blocks || reading->is_uncached;
	if (is_read && !is_complete &&
	    (is_thorough || wants_scan(records, framework, reading))) {
		scan_blocks(records, framework, reading);
		is_complete = true;
	}
	if (was_collecting)
		python.PyGC_Enable();
	if (is_read)
		frameworks_record(records, framework, reading, is_complete);
	return is_read;
}

uint64_t
sampler_read(struct framework_records *records, enum framework framework,
	     bool is_thorough)
{
	struct primary_guard primary;
	struct reading reading;
	if (!primary_enter(&primary, records->device))
		return 0;
	bool is_read =
		read_in_context(records, framework, is_thorough, &reading);
	primary_leave(&primary);

	uint64_t free_bytes = framework_free_bytes(&reading.now);
	if (!is_read || free_bytes == STAT_UNKNOWN ||
	    !sampler_can_empty(records, framework))
		return 0;
	return reading.now.stranded_bytes == STAT_UNKNOWN
		       ? free_bytes
		       : sub_saturating(free_bytes, reading.now.stranded_bytes);
}

uint64_t
sampler_empty(struct framework_records *records, enum framework framework)
{
	struct primary_guard primary;
	if (!primary_enter(&primary, records->device))
		return 0;
	struct reading before;
	struct reading after;
	uint64_t bytes = 0;
	if (read_in_context(records, framework, false, &before) &&
	    sampler_can_empty(records, framework)) {
		adapters[framework]->empty_cache();
		if (read_in_context(records, framework, false, &after))
			bytes = sub_saturating(before.now.held_bytes,
					       after.now.held_bytes);
	}
	primary_leave(&primary);

	mutex_lock(&records->lock);
	records->stats[framework].reclaims += bytes > 0;
	records->stats[framework].reclaimed_bytes += bytes;
	mutex_unlock(&records->lock);
	return bytes;
}

bool
sampler_device_is_idle(struct framework_records *records)
{
	/* An older driver cannot say, and then quiet has to be enough. */
	if (!fence_covers_contexts())
		return true;
	struct primary_guard primary;
	if (!capture_exclude())
		return false;
	bool is_idle = true;
	if (primary_enter(&primary, records->device)) {
		is_idle = fence_poll_context(primary.context, IDLE_LIMIT_US);
		primary_leave(&primary);
	}
	capture_allow();
	return is_idle;
}
