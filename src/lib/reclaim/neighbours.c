#include "reclaim/neighbours.h"

#include "base/clock.h"
#include "budget/needs.h"
#include "budget/requests.h"
#include "budget/siblings.h"
#include "budget/wakeup.h"
#include "common/config.h"
#include "driver/mem.h"
#include "frameworks/monitor.h"
#include "reclaim/prospect.h"
#include "reclaim/release.h"

#define ASK_LIMIT_MS 3000
#define ASK_POLL_US 2000
#define QUIET_POLL_US 20000

#define MARGIN_BYTES (32 * MIB)
#define MISS_LIMIT 2

/* A floor is in real use once this part of it has been live. */
#define USED_FLOOR_DIVISOR 16

/*
 * A request of unknown size asks for a little more than there is, and for more
 * after each miss, up to what a context may take. False once that has failed.
 */
static bool
raise_guess(struct device *device, struct neighbour_request *request,
	    CUcontext context)
{
	uint64_t limit_bytes = min_u64(GIB, device->budget.total_bytes / 4);
	struct free_room room = prospect_measure(device, context);
	uint64_t room_bytes = min_u64(room.card_bytes, room.group_bytes);
	bool is_raised =
		max_u64(request->guess_bytes, room_bytes) < limit_bytes;
	request->guess_bytes = min_u64(max_u64(4 * request->guess_bytes,
					       room_bytes + NATIVE_PAGE_BYTES),
				       limit_bytes);
	return is_raised;
}

static uint64_t
needed_bytes(const struct neighbour_request *request,
	     const struct neighbour_want *want)
{
	if (want->size_bytes == 0)
		return request->guess_bytes;
	/* Our free memory may not suit it, and the driver needs some too. */
	return request->miss_count == 0
		       ? round_up(sub_saturating(want->size_bytes,
						 want->own_bytes),
				  NATIVE_PAGE_BYTES)
		       : want->size_bytes + MARGIN_BYTES;
}

static struct verdict
publish_need(struct device *device, struct neighbour_request *request,
	     const struct neighbour_want *want)
{
	struct need need = {
		.bytes = min_u64(needed_bytes(request, want),
				 budget_own_available_bytes(&device->budget)),
		.since_ms = request->began_ms,
		.stage = request->is_answered ? NEED_PRESSING : NEED_ASKING};
	struct verdict verdict =
		prospect_judge(device, want->context, &need, request->number);
	needs_publish(&device->budget, &need);
	request->is_published = true;
	return verdict;
}

static bool
has_progressed(struct neighbour_request *request, const struct verdict *verdict)
{
	uint64_t lacking_bytes = max_u64(verdict->card_lacking_bytes,
					 verdict->group_lacking_bytes);
	bool has_gained = lacking_bytes < request->least_lacking_bytes ||
			  verdict->copied_bytes > request->most_copied_bytes;
	request->least_lacking_bytes =
		min_u64(request->least_lacking_bytes, lacking_bytes);
	request->most_copied_bytes =
		max_u64(request->most_copied_bytes, verdict->copied_bytes);
	return has_gained ||
	       (verdict->outlook == OUTLOOK_SOON &&
		clock_now_ms() - request->began_ms <= RANKING_SOON_MS);
}

/* One look can fall between a sleeper's two writes, so a bad one is repeated.
 */
static void
follow_sleepers(struct device *device, struct neighbour_request *request,
		const struct neighbour_want *want)
{
	if (want->size_bytes == 0 && request->guess_bytes == 0)
		raise_guess(device, request, want->context);
	struct verdict verdict = publish_need(device, request, want);
	if (!request->is_answered)
		return;
	if (has_progressed(request, &verdict))
		request->deadline_ms = clock_now_ms() + ASK_LIMIT_MS;
	bool is_repeated = verdict.outlook == request->outlook;
	request->outlook = (uint8_t)verdict.outlook;
	request->is_over = (is_repeated && verdict.outlook == OUTLOOK_NONE) ||
			   clock_now_ms() >= request->deadline_ms;
	if (!is_repeated || verdict.outlook != OUTLOOK_FITS)
		return;
	/* The try between the two looks has failed, so it needs more. */
	request->outlook = OUTLOOK_OPEN;
	request->least_lacking_bytes = UINT64_MAX;
	request->is_over =
		want->size_bytes ? ++request->miss_count > MISS_LIMIT
				 : !raise_guess(device, request, want->context);
}

static void
await_free_memory(struct neighbours *neighbours,
		  struct neighbour_request *request)
{
	request->is_answered =
		requests_have_answered(neighbours, request->number);
	if (!request->is_answered && clock_now_ms() >= request->deadline_ms) {
		requests_give_up(neighbours, request->number);
		request->is_answered = true;
	}
}

bool
neighbours_ask(struct device *device, struct neighbour_request *request,
	       const struct neighbour_want *want)
{
	struct neighbours *neighbours = device->budget.neighbours;
	if (neighbours && !request->number) {
		uint64_t now_ms = clock_now_ms();
		*request = (struct neighbour_request){
			.number = requests_ask(neighbours),
			.deadline_ms = now_ms + ASK_LIMIT_MS,
			.outlook = OUTLOOK_OPEN,
			.began_ms = now_ms,
			.least_lacking_bytes = UINT64_MAX};
		/* One that has not answered yet may be moving its pages. */
		if (!request->number && needs_have_audience(&device->budget))
			request->number = requests_latest(neighbours);
	}
	if (!request->number || request->is_over) {
		neighbours_end(device, request);
		return false;
	}
	wakeup_all();
	clock_sleep_us(request->outlook == OUTLOOK_SOON ? QUIET_POLL_US
							: ASK_POLL_US);
	if (!request->is_answered)
		await_free_memory(neighbours, request);
	if (needs_have_audience(&device->budget) && !want->spares_sleepers)
		follow_sleepers(device, request, want);
	else
		request->is_over = request->is_answered;
	return true;
}

void
neighbours_end(struct device *device, struct neighbour_request *request)
{
	if (request->is_published)
		needs_withdraw(&device->budget);
	request->is_published = false;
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
