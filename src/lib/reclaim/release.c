#include "reclaim/release.h"

#include <stdlib.h>

#include "common/background_lock.h"
#include "device/mempools.h"
#include "driver/capture.h"
#include "log/log.h"

/* The job's thread may have a small stack. NULL if the host has no room. */
static struct device_snapshot *
new_snapshot(struct device *device)
{
	struct device_snapshot *snapshot = malloc(sizeof(*snapshot));
	if (snapshot)
		device_snapshot(device, false, snapshot);
	return snapshot;
}

void
release_log(struct device *device, const struct device_snapshot *before,
	    const char *trigger)
{
	struct device_snapshot *after = before ? new_snapshot(device) : NULL;
	if (after)
		log_defrag(before, after, trigger);
	free(after);
}

static bool
trim(struct device *device, struct pool_trim options, const char *trigger)
{
	struct device_snapshot *before = new_snapshot(device);
	options.interruptions = &background_interruptions;
	bool has_changed = pool_trim(device->pool, &options);
	if (has_changed)
		release_log(device, before, trigger);
	free(before);
	return has_changed;
}

bool
release_cache(struct device *device, struct pool_cache_trim options,
	      const char *trigger, uint64_t *bytes)
{
	*bytes = 0;
	if (capture_is_under_way())
		return false;
	struct device_snapshot *before = new_snapshot(device);
	options.trim.interruptions = &background_interruptions;
	bool is_done = pool_trim_cache(device->pool, &options, bytes);
	if (*bytes > 0)
		release_log(device, before, trigger);
	free(before);
	return is_done;
}

bool
release_urgently(struct device *device, uint64_t needed_bytes,
		 const char *trigger)
{
	if (capture_is_under_way())
		return false;
	mempool_trim_idle(device);
	return trim(device,
		    (struct pool_trim){.keeps_floor = true,
				       .is_urgent = true,
				       .needed_bytes = needed_bytes},
		    trigger);
}

bool
release_at_idle(struct device *device)
{
	if (capture_is_under_way())
		return false;
	mempool_trim_idle(device);
	return pool_needs_trim(device->pool) &&
	       pool_poll_until_idle(device->pool) &&
	       trim(device, (struct pool_trim){.keeps_floor = true}, "idle");
}

void
release_all_free(struct device *device)
{
	static const atomic_uint never;
	struct pool_trim options = {.is_urgent = true, .interruptions = &never};
	mempool_trim_idle(device);
	pool_poll_until_idle(device->pool);
	pool_trim_cache(
		device->pool,
		&(struct pool_cache_trim){options, .freed_by_ms = UINT64_MAX},
		&(uint64_t){0});
	pool_trim(device->pool, &options);
}

void
release_without_waiting(struct device *device, bool keeps_floor,
			const char *trigger)
{
	if (capture_is_under_way())
		return;
	struct pool_trim options = {keeps_floor, .is_urgent = true};
	pool_poll_until_idle(device->pool);
	mempool_make_room(device, NULL, false);
	release_cache(
		device,
		(struct pool_cache_trim){options, .freed_by_ms = UINT64_MAX},
		trigger, &(uint64_t){0});
	trim(device, options, trigger);
}

bool
release_on_request(struct device *device, bool keeps_floor)
{
	if (!driver_is_loaded())
		return true;
	if (capture_is_under_way())
		return false;
	pool_wait_for_frees(device->pool);
	if (!keeps_floor)
		mempool_make_room(device, pool_context(device->pool), true);
	if (background_begin()) {
		struct context_guard guard;
		if (context_enter(&guard, NULL) == CUDA_SUCCESS) {
			release_cache(
				device,
				(struct pool_cache_trim){
					{keeps_floor, true, .may_wait = true},
					.freed_by_ms = UINT64_MAX},
				"request", &(uint64_t){0});
			trim(device,
			     (struct pool_trim){keeps_floor, .may_wait = true},
			     "request");
			context_leave(&guard);
		}
		background_end();
	}
	return true;
}
