#include "reclaim/limit.h"

#include <stdio.h>

#include "base/clock.h"
#include "budget/cap.h"
#include "common/config.h"
#include "device/mempools.h"
#include "device/overhead.h"
#include "device/setup.h"
#include "log/state_file.h"
#include "pool/spill.h"
#include "reclaim/on_command.h"
#include "reclaim/release.h"

/* A pause between two steps must not cost a job what its next one needs. */
#define QUIET_MS 1000

#define SIZE(bytes) units_bytes(bytes).text
#define NOTE_OBSTACLE(reply, ...)                                              \
	snprintf((reply)->obstacle, sizeof((reply)->obstacle), __VA_ARGS__)

static void
check_size(int ordinal, uint64_t bytes, struct control_reply *reply)
{
	size_t total_bytes;
	if (driver.device_total(&total_bytes, ordinal) != CUDA_SUCCESS)
		NOTE_OBSTACLE(reply, "the job has no device %d", ordinal);
	else if (bytes > total_bytes)
		NOTE_OBSTACLE(
			reply,
			"a limit cannot pass the card, and device %d has %zuM",
			ordinal, total_bytes >> 20);
	else if (bytes >
		 options_group_limit_bytes(&settings, ordinal, total_bytes))
		NOTE_OBSTACLE(
			reply,
			"a limit cannot pass the group's POOL_GROUP_LIMIT, which is %s on device %d",
			SIZE(options_group_limit_bytes(&settings, ordinal,
						       total_bytes)),
			ordinal);
}

static void
check_sizes(const struct limits *limits, struct control_reply *reply)
{
	for (size_t i = 0; i < limits->pair_count; i++)
		check_size(limits->pairs[i].device, limits->pairs[i].bytes,
			   reply);
	DEVICE_FOR_EACH (device)
		if (limits->every_bytes > 0 && device->is_used)
			check_size(device->ordinal, limits->every_bytes, reply);
}

static uint64_t
used_bytes(const struct budget *budget)
{
	return budget->charged_bytes + budget->overhead_bytes;
}

static void
set_cap(struct device *device, uint64_t kept_bytes)
{
	struct budget *budget = &device->budget;
	budget->cap_bytes = max_u64(device->limit_bytes, kept_bytes);
	struct state_device *slot = state_device_of(device->ordinal);
	if (slot) {
		slot->limit_bytes = device->limit_bytes;
		slot->cap_bytes = budget->cap_bytes;
	}
}

/* The pool's floor must leave room for the context under the limit. */
static void
set_floor(struct device *device)
{
	uint64_t bytes = device->floor_bytes;
	if (device->budget.cap_bytes > device->limit_bytes)
		bytes = min_u64(bytes,
				sub_saturating(device->limit_bytes,
					       device->budget.overhead_bytes));
	pool_change_floor(device->pool, bytes);
}

/* Returns what the job still uses, up to `most_bytes`. */
static uint64_t
give_back(struct device *device, uint64_t most_bytes)
{
	set_floor(device);
	if (used_bytes(&device->budget) > device->limit_bytes)
		release_without_waiting(device, true, "limit");
	return min_u64(most_bytes, used_bytes(&device->budget));
}

static void
apply(struct device *device, struct control_reply *reply)
{
	struct budget *budget = &device->budget;
	uint64_t old_bytes = budget->cap_bytes;
	device->limit_bytes =
		cap_limit_bytes(device->ordinal, budget->total_bytes);
	device->floor_bytes =
		device->has_ended_floor
			? 0
			: options_floor_bytes(&settings, device->limit_bytes);

	/* Growth stops first. Only a capped job keeps these figures fresh. */
	mempool_refresh(device);
	set_cap(device, min_u64(old_bytes, used_bytes(budget)));
	overhead_measure(device);
	uint64_t held_bytes = budget->held_bytes;
	if (used_bytes(budget) > device->limit_bytes)
		on_command_empty_caches(device);
	set_cap(device, give_back(device, old_bytes));
	set_floor(device);
	reply->released_bytes += sub_saturating(held_bytes, budget->held_bytes);
}

static void
log_change(const struct device *device, uint64_t old_bytes)
{
	uint64_t cap_bytes = device->budget.cap_bytes;
	bool is_over = cap_bytes > device->limit_bytes;
	const char *growth =
		pool_spill_limit_bytes(device->pool) > 0
			? ", and can grow only into host memory, up to POOL_SPILL"
			: ", but cannot grow";
	message(LEVEL_WARN,
		"vrampool limit changed the limit of device %d from %s to %s%s%s%s",
		device->ordinal, SIZE(old_bytes), SIZE(device->limit_bytes),
		is_over ? "; the job keeps its " : "",
		is_over ? SIZE(cap_bytes) : "", is_over ? growth : "");
}

void
limit_on_command(const char *text, struct control_reply *reply)
{
	static struct limits limits;
	if (control_parse_limit(text, &limits))
		check_sizes(&limits, reply);
	else
		NOTE_OBSTACLE(reply, "the request has no valid size");
	if (*reply->obstacle)
		return;

	cap_command(&limits);
	device_await_setup();
	DEVICE_FOR_EACH (device) {
		uint64_t old_bytes = device->limit_bytes;
		if (!limits_are_set(&limits))
			device->has_ended_floor = false;
		else if (options_limit_bytes(&limits, device->ordinal) == 0)
			continue;
		apply(device, reply);
		if (pool_spill_limit_bytes(device->pool) > 0)
			snprintf(
				reply->remark, sizeof(reply->remark),
				"A cap covers only the card: the job can still grow into host memory, up to its POOL_SPILL.");
		if (device->limit_bytes != old_bytes)
			log_change(device, old_bytes);
	}
}

static uint64_t
traffic_of(struct device *device)
{
	struct pool_cache cache;
	pool_watch_cache(device->pool, &cache);
	return pool_activity(device->pool) + cache.traffic;
}

void
limit_check(struct limit_timer *timer, struct device *device)
{
	uint64_t cap_bytes = device->budget.cap_bytes;
	if (cap_bytes <= device->limit_bytes) {
		timer->due_ms = 0;
		return;
	}
	uint64_t traffic = traffic_of(device);
	bool is_quiet = timer->due_ms > 0 && traffic == timer->seen_traffic;
	if (is_quiet && clock_now_ms() < timer->due_ms)
		return;
	uint64_t kept_bytes = is_quiet ? give_back(device, cap_bytes) : 0;
	/* What the job has freed meanwhile, it may be about to take again. */
	if (is_quiet && traffic_of(device) == traffic) {
		set_cap(device, kept_bytes);
		set_floor(device);
	}
	timer->seen_traffic = traffic;
	timer->due_ms = clock_now_ms() + QUIET_MS;
	if (device->budget.cap_bytes == device->limit_bytes)
		message(LEVEL_EVENTS, "device %d is now within its limit of %s",
			device->ordinal, SIZE(device->limit_bytes));
}
