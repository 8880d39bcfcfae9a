#include "reclaim/neighbours.h"

#include "base/clock.h"
#include "budget/requests.h"
#include "budget/siblings.h"
#include "budget/wakeup.h"
#include "common/config.h"
#include "frameworks/monitor.h"
#include "reclaim/release.h"

#define ASK_LIMIT_MS 3000
#define ASK_POLL_US 2000

/* A floor is in real use once this part of it has been live. */
#define USED_FLOOR_DIVISOR 16

bool
neighbours_ask(struct device *device, struct neighbour_request *request)
{
	struct neighbours *neighbours = device->budget.neighbours;
	if (neighbours && !request->number) {
		request->number = requests_ask(neighbours);
		request->deadline_ms = clock_now_ms() + ASK_LIMIT_MS;
	}
	if (!request->number || request->is_answered)
		return false;
	if (clock_now_ms() >= request->deadline_ms) {
		requests_give_up(neighbours, request->number);
		return false;
	}
	wakeup_all();
	clock_sleep_us(ASK_POLL_US);
	request->is_answered =
		requests_have_answered(neighbours, request->number);
	return true;
}

static uint64_t
peak_live_bytes(struct device *device)
{
	struct pool_stats stats;
	pool_sample_stats(device->pool, false, &stats);
	return stats.counters.total.peak_live_bytes;
}

bool
neighbours_share_floor(struct device *device)
{
	if (!device->budget.neighbours || device->floor_bytes == 0)
		return false;
	uint64_t peak_bytes = peak_live_bytes(device);
	struct floor_use use = {
		.floor_bytes = device->floor_bytes,
		.card_bytes = device->budget.total_bytes,
		.is_hardly_used =
			peak_bytes < device->floor_bytes / USED_FLOOR_DIVISOR};
	DEVICE_FOR_EACH (other)
		if (use.is_hardly_used && other != device)
			use.works_elsewhere |=
				peak_live_bytes(other) > peak_bytes;
	bool yields = siblings_need_floor(device->budget.neighbours, &use);
	pool_suspend_floor(device->pool, yields);
	bool did_yield = atomic_exchange(
		&device->budget.neighbours->is_floor_suspended, yields);
	if (yields != did_yield)
		message(LEVEL_EVENTS,
			yields ? "device %d gives up its floor, which it has hardly used, to other ranks of its job"
			       : "device %d keeps its floor again",
			device->ordinal);
	return yields && !did_yield;
}

void
neighbours_answer(struct device *device)
{
	struct neighbours *neighbours = device->budget.neighbours;
	uint64_t request = neighbours ? requests_unanswered(neighbours) : 0;
	bool has_yielded = device->is_used && neighbours_share_floor(device);
	if (has_yielded && !request)
		release_urgently(device, 0, "neighbour");
	if (!request)
		return;
	monitor_flush_for_neighbour();
	if (settings.reclaim_ms != -1)
		release_cache(device,
			      (struct pool_cache_trim){
				      {.keeps_floor = true, .is_urgent = true},
				      .freed_by_ms = UINT64_MAX},
			      "neighbour", &(uint64_t){0});
	release_urgently(device, 0, "neighbour");
	requests_answer(neighbours, request);
}
