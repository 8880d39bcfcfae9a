#include "sleep/sleep.h"

#include <stdio.h>

#include "base/clock.h"
#include "common/config.h"
#include "frameworks/monitor.h"
#include "log/sleep_events.h"
#include "pool/sleep.h"
#include "reclaim/release.h"
#include "sleep/obstacles.h"
#include "sleep/pause.h"

#define NOTE_OBSTACLE(report, ...)                                             \
	snprintf((report)->obstacle, sizeof((report)->obstacle), __VA_ARGS__)

static bool
is_for(const struct sleep_order *order, const struct device *device)
{
	return !order->device || order->device == device;
}

static void
count_staying(struct device *device, struct sleep_report *report)
{
	static const enum stay_reason reasons[ROUTE_COUNT] = {
		[ROUTE_MALLOC] = STAY_NATIVE,
		[ROUTE_ORDERED] = STAY_NATIVE,
		[ROUTE_PITCHED] = STAY_NATIVE,
		[ROUTE_MANAGED] = STAY_MANAGED,
		[ROUTE_ARRAY] = STAY_ARRAY,
		[ROUTE_HANDLE] = STAY_OWN_MAPPING,
		[ROUTE_GRAPH] = STAY_GRAPH};
	static struct pool_stats stats; /* Guarded by the background lock. */
	pool_sample_stats(device->pool, false, &stats);
	struct pool_movable movable = pool_read_movable(device->pool);
	uint64_t *staying = report->staying_bytes;
	staying[STAY_SHARED] += movable.shared_bytes;
	staying[STAY_UNMOVED] += movable.bytes;
	uint64_t rest_bytes = sub_saturating(
		stats.now.held_bytes, movable.shared_bytes + movable.bytes);
	for (int route = 0; route < ROUTE_COUNT; route++) {
		if (reasons[route] == STAY_NATIVE)
			continue;
		uint64_t bytes = min_u64(
			rest_bytes, stats.counters.routes[route].live_bytes);
		staying[reasons[route]] += bytes;
		rest_bytes -= bytes;
	}
	staying[STAY_NATIVE] += rest_bytes;
	report->sleeping_bytes += device->budget.sleeping_bytes;
}

static void
sleep_on(struct device *device, uint64_t wanted_bytes,
	 struct sleep_report *report)
{
	uint64_t held_bytes = device->budget.held_bytes;
	pool_begin_sleep(device->pool);
	release_all_free(device);
	uint64_t released_bytes =
		sub_saturating(held_bytes, device->budget.held_bytes);
	report->released_bytes += released_bytes;

	struct pool_sleep_result result;
	pool_sleep(device->pool, sub_saturating(wanted_bytes, released_bytes),
		   pause_goes_on, &result);
	report->moved_bytes += result.moved_bytes;
	report->is_busy = result.was_interrupted;
	if (result.failure != CUDA_SUCCESS)
		NOTE_OBSTACLE(report, "the driver answered %s on device %d",
			      driver_error_name(result.failure),
			      device->ordinal);
	else if (result.has_failed_round_trip)
		obstacles_find(report->obstacle, sizeof(report->obstacle));
	else if (result.host_obstacle)
		NOTE_OBSTACLE(report, "%s", result.host_obstacle);
	else if (result.was_interrupted && pause_waiter_count > 0)
		NOTE_OBSTACLE(report, "the job made a CUDA call");
	else if (result.was_interrupted)
		NOTE_OBSTACLE(
			report,
			"the job or one of its contexts is ending, or a reader is opening its memory");
}

static void
sleep_paused(const struct sleep_order *order, struct sleep_report *report)
{
	DEVICE_FOR_EACH (device) {
		if (!is_for(order, device) || *report->obstacle)
			continue;
		if (!sleep_has_begun()) {
			sleep_totals.sleep_count++;
			sleep_totals.last_sleep_ms = 0;
			sleep_totals.asleep_since_ms = clock_now_ms();
		}
		sleep_on(device,
			 order->device ? order->wanted_bytes : UINT64_MAX,
			 report);
	}
}

static void
try_to_sleep(const struct sleep_order *order, struct sleep_report *report)
{
	if (settings.sleep_mode == SLEEP_OFF) {
		NOTE_OBSTACLE(report, "the job was started without POOL_SLEEP");
		return;
	}
	if (obstacles_find(report->obstacle, sizeof(report->obstacle)))
		return;
	/* This needs the GIL, which a thread at the closed gate may hold. */
	DEVICE_FOR_EACH (device) {
		uint64_t held_bytes = device->budget.held_bytes;
		if (is_for(order, device) && !sleep_has_begun())
			monitor_flush(device, 1);
		report->released_bytes +=
			sub_saturating(held_bytes, device->budget.held_bytes);
	}

	/* The calls of a job that waits for room cannot go on anyway. */
	bool is_forced = order->trigger == SLEEP_FOR_PRIORITY ||
			 sleep_totals.waiting_since_ms != 0;
	const char *work =
		pause_begin(is_forced ? PAUSE_ANYWAY : PAUSE_IF_IDLE);
	if (work) {
		report->is_busy = true;
		NOTE_OBSTACLE(report, "%s", work);
		return;
	}
	uint64_t began_ms = clock_now_ms();
	if (!obstacles_find_anew(report->obstacle, sizeof(report->obstacle)))
		sleep_paused(order, report);
	sleep_totals.last_sleep_ms += clock_now_ms() - began_ms;
	pause_end();
}

void
sleep_now(const struct sleep_order *order, struct sleep_report *report)
{
	uint64_t began_ms = clock_now_ms();
	*report = (struct sleep_report){.trigger = order->trigger};
	try_to_sleep(order, report);
	report->is_asleep = sleep_has_begun();
	DEVICE_FOR_EACH (device)
		if (is_for(order, device))
			count_staying(device, report);
	report->duration_ms = clock_now_ms() - began_ms;
	log_sleep(report);
}

void
sleep_drop_freed(void)
{
	DEVICE_FOR_EACH (device) {
		uint64_t free_bytes;
		uint64_t usable_bytes;
		if (!pool_is_asleep(device->pool))
			continue;
		pool_read_free(device->pool, &free_bytes, &usable_bytes);
		if (usable_bytes > 0 || pool_evictable_bytes(device->pool) > 0)
			release_all_free(device);
	}
}
