#include "reclaim/on_command.h"

#include <stdio.h>

#include "device/mempools.h"
#include "driver/capture.h"
#include "frameworks/monitor.h"
#include "reclaim/release.h"

/* Less than this needs no cure. */
#define NOTABLE_BYTES (32 * MIB)

void
on_command_empty_caches(struct device *device)
{
	/* A framework may first wait for the device, which would wake the job.
	 */
	if (!pool_is_asleep(device->pool))
		monitor_flush_on_command(device);
}

uint64_t
on_command_releasable_bytes(struct device *device)
{
	if (pool_is_asleep(device->pool) || capture_is_under_way())
		return 0;
	uint64_t free_bytes;
	uint64_t usable_bytes;
	pool_read_free(device->pool, &free_bytes, &usable_bytes);
	if (!device->frameworks.users)
		return usable_bytes;
	return usable_bytes + pool_evictable_bytes(device->pool) +
	       monitor_emptiable_bytes(device);
}

static void
explain_cache(const struct device_snapshot *snapshot, enum framework framework,
	      struct control_reply *reply)
{
	const struct framework_stats *stats = &snapshot->frameworks[framework];
	struct advice_cache cache = framework_cache_now(stats);
	struct advice_settings cure =
		advice_to_use_cache(&snapshot->job, &cache);
	snprintf(reply->remark, sizeof(reply->remark),
		 "The cache of %s stays, because %s%s%s%s.", stats->name,
		 monitor_why_unemptied(framework, stats),
		 *cure.text ? "; a job that is started with " : "", cure.text,
		 *cure.text ? " can give it back" : "");
}

/* What is no kind of free memory is live. */
static void
count_left(struct device *device, struct control_reply *reply)
{
	static struct device_snapshot snapshot;
	uint64_t left[LEFT_REASON_COUNT] = {[LEFT_IN_DRIVER_POOL] =
						    mempool_refresh(device)};
	device_snapshot(device, false, &snapshot);
	const struct pool_sample *now = &snapshot.pool.now;
	left[LEFT_STRANDED] = now->stranded_bytes;
	left[LEFT_PENDING] =
		sub_saturating(now->free_bytes, now->stranded_bytes);
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
		uint64_t bytes =
			framework_cached_bytes(&snapshot.frameworks[i]);
		if (snapshot.frameworks[i].is_paged) {
			uint64_t whole_bytes =
				pool_evictable_bytes(device->pool);
			left[LEFT_PENDING] += whole_bytes;
			left[LEFT_STRANDED] +=
				sub_saturating(bytes, whole_bytes);
		} else if (bytes > 0) {
			left[LEFT_IN_CACHE] += bytes;
			explain_cache(&snapshot, i, reply);
		}
	}

	uint64_t rest_bytes = device->budget.held_bytes;
	for (int i = 0; i < LEFT_REASON_COUNT && !reply->was_asleep; i++) {
		uint64_t bytes = min_u64(left[i], rest_bytes);
		reply->staying_bytes[i] += bytes;
		rest_bytes -= bytes;
	}
	reply->staying_bytes[LEFT_LIVE] += rest_bytes;
	if (!*reply->remark && !reply->was_asleep &&
	    now->stranded_bytes >= NOTABLE_BYTES)
		snprintf(reply->remark, sizeof(reply->remark), "Try %.370s.",
			 advice_for_pool(&snapshot.job, now->stranded_bytes)
				 .text);
	if (left[LEFT_PENDING] + left[LEFT_IN_DRIVER_POOL] > 0 &&
	    !pool_poll_until_idle(device->pool))
		snprintf(
			reply->obstacle, sizeof(reply->obstacle),
			"the job has work on device %d that may still use some",
			device->ordinal);
}

void
on_command_release(struct control_reply *reply)
{
	if (capture_is_under_way()) {
		snprintf(reply->obstacle, sizeof(reply->obstacle),
			 "the job is capturing a graph");
		return;
	}
	DEVICE_FOR_EACH (device) {
		if (!device->is_used)
			continue;
		reply->floor_bytes += atomic_exchange(&device->floor_bytes, 0);
		device->has_ended_floor = true;
		pool_change_floor(device->pool, 0);
	}
	/* PyTorch empties all its devices at once. */
	uint64_t held_bytes = 0;
	DEVICE_FOR_EACH (device)
		held_bytes += device->budget.held_bytes;
	DEVICE_FOR_EACH (device)
		on_command_empty_caches(device);
	DEVICE_FOR_EACH (device) {
		release_without_waiting(device, false, "command");
		held_bytes =
			sub_saturating(held_bytes, device->budget.held_bytes);
		count_left(device, reply);
	}
	reply->released_bytes = held_bytes;
	message(reply->floor_bytes ? LEVEL_WARN : LEVEL_EVENTS,
		"vrampool release had the job give back %s%s",
		units_bytes(held_bytes).text,
		reply->floor_bytes ? ", and ended its floor" : "");
}
