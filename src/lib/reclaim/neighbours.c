#include "reclaim/neighbours.h"

#include "base/clock.h"
#include "budget/requests.h"
#include "budget/wakeup.h"
#include "common/config.h"
#include "frameworks/monitor.h"
#include "reclaim/release.h"

#define ASK_LIMIT_MS 3000
#define ASK_POLL_US 2000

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

void
neighbours_answer(struct device *device)
{
	struct neighbours *neighbours = device->budget.neighbours;
	uint64_t request = neighbours ? requests_unanswered(neighbours) : 0;
	if (!request)
		return;
	monitor_flush_for_neighbour();
	if (settings.reclaim_ms != -1)
		release_cache(device,
			      (struct pool_cache_trim){
				      {.keeps_floor = true, .is_urgent = true},
				      .freed_by_ms = UINT64_MAX},
			      "neighbour", &(uint64_t){0});
	release_urgently(device, "neighbour");
	requests_answer(neighbours, request);
}
