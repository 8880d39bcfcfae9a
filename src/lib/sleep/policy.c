#include "sleep/policy.h"

#include <stdlib.h>

#include "base/clock.h"
#include "budget/needs.h"
#include "common/call_gate.h"
#include "common/config.h"
#include "driver/capture.h"
#include "reclaim/prospect.h"
#include "sleep/offer.h"
#include "sleep/pause.h"
#include "sleep/quiet.h"
#include "sleep/sleep.h"

/* Calls this soon after a neighbour's request may be the last of a turn. */
#define HANDOVER_MS 100

/* After the job's work has stopped a sleep, and a preemption. */
#define BUSY_PAUSE_MS 250
#define DECLINE_MS 10000

#define TIMEOUT_RETRY_MS 5000

/* Requests that follow each other this closely are one job's growth. */
#define GROWTH_GAP_MS 1000

/* The others' memory must grow by this much to be a cause of pressure. */
#define OTHERS_CHANGE_BYTES (64 * MIB)

/* Guarded by the background lock. */
static struct quiet quiet;
static bool has_been_active; /* Since the last tick. */
static bool is_fully_asleep;
static uint64_t busy_until_ms;
static uint64_t declines_until_ms;

static bool
is_waiting(void)
{
	return sleep_totals.waiting_since_ms != 0;
}

static void
note_activity(void)
{
	quiet_note_call(&quiet);
	has_been_active = true;
	is_fully_asleep = false;
	DEVICE_FOR_EACH (device)
		device->watch.busy_request = device->watch.aged_request;
}

static void
observe_job(void)
{
	static uint64_t seen_activity;
	static uint64_t seen_wake_count;
	static uint64_t seen_slept_ms;
	bool has_woken = seen_wake_count != sleep_totals.wake_count;
	if (has_woken) {
		quiet_note_wake(&quiet, sleep_totals.slept_ms - seen_slept_ms,
				sleep_totals.last_sleep_ms +
					sleep_totals.last_wake_ms);
		seen_wake_count = sleep_totals.wake_count;
		seen_slept_ms = sleep_totals.slept_ms;
	}
	/* A call that leaves between the two reads shows in the second. */
	bool is_in_call = !call_gate_is_empty() ||
			  (pause_waiter_count > 0 && !is_waiting());
	uint64_t activity = call_gate_activity();
	if (has_woken || is_in_call || activity != seen_activity ||
	    quiet.active_ms == 0)
		note_activity();
	seen_activity = activity;
}

static uint64_t
idle_in_ms(void)
{
	if (settings.sleep_mode < SLEEP_AUTO)
		return STATUS_NEVER;
	if (sleep_has_begun() && pause_waiter_count == 0 &&
	    clock_now_ms() >= busy_until_ms)
		return 0;
	uint64_t ms = max_u64(quiet_idle_in_ms(&quiet),
			      sub_saturating(busy_until_ms, clock_now_ms()));
	return min_u64(max_u64(ms, has_been_active), STATUS_NEVER);
}

static uint64_t
preempt_in_ms(void)
{
	if (settings.sleep_mode < SLEEP_PREEMPT ||
	    clock_now_ms() < declines_until_ms)
		return STATUS_NEVER;
	return min_u64(quiet_preempt_in_ms(&quiet), STATUS_NEVER);
}

static struct offer
offer_on(struct device *device)
{
	return (struct offer){.bytes = offer_bytes(device),
			      .active_ms = quiet.active_ms,
			      .idle_in_ms = (uint32_t)idle_in_ms(),
			      .preempt_in_ms = (uint32_t)preempt_in_ms(),
			      .seen_request = device->watch.seen_request,
			      .busy_request = device->watch.busy_request};
}

static void
publish_offer(struct device *device)
{
	struct offer offer = offer_on(device);
	needs_offer(&device->budget, &offer);
}

static void
age_requests(struct sleep_watch *watch)
{
	if (clock_now_ms() >= watch->aging_until_ms)
		watch->aged_request = watch->aging_request;
	if (watch->aged_request == watch->aging_request &&
	    watch->seen_request > watch->aging_request) {
		watch->aging_request = watch->seen_request;
		watch->aging_until_ms = clock_now_ms() + HANDOVER_MS;
	}
}

/* Returns whether it did all that it was to. */
static bool
try_sleep(struct sleep_order order)
{
	struct sleep_report report;
	sleep_now(&order, &report);
	offer_note_sleep(order.device, &report);
	if (report.is_busy) {
		DEVICE_FOR_EACH (device)
			age_requests(&device->watch);
		note_activity();
		busy_until_ms = clock_now_ms() + BUSY_PAUSE_MS;
	}
	if (report.is_busy && order.trigger == SLEEP_FOR_PRIORITY)
		declines_until_ms = clock_now_ms() + DECLINE_MS;
	DEVICE_FOR_EACH (device)
		publish_offer(device);
	return !*report.obstacle;
}

/* The job's calls are looked at first, so only later ones count against it. */
static void
watch_requests(struct device *device)
{
	struct sleep_watch *watch = &device->watch;
	struct ranking *ranking = needs_recall(&device->budget);
	if (!ranking)
		return;
	if (ranking->newest_request > watch->seen_request || is_waiting() ||
	    ranking_has_need(ranking, PRIORITY_LOW))
		offer_refresh(device);
	watch->seen_request =
		max_u64(watch->seen_request, ranking->newest_request);
	free(ranking);
	age_requests(watch);
}

/*
 * A job that grows by many small requests would need a sleep for each few. So
 * from the third on, it gets half as much as it has had since the first.
 */
static uint64_t
amount_for(struct sleep_watch *watch, const struct share *share)
{
	bool is_same_job = share->asker->id == watch->served_id;
	if (!is_same_job || clock_now_ms() - watch->served_ms > GROWTH_GAP_MS) {
		watch->growth_bytes = 0;
		return share->bytes;
	}
	if (share->asker->need.since_ms == watch->served_need.since_ms)
		return share->bytes;
	uint64_t bytes = max_u64(share->bytes, watch->growth_bytes / 2);
	watch->growth_bytes += round_up(bytes, SLEEP_BATCH_BYTES);
	return bytes;
}

/* What the asker had measured before a sleep ended is no reason for another. */
static void
note_served(struct device *device, const struct status *asker)
{
	struct sleep_watch *watch = &device->watch;
	watch->served_id = asker->id;
	watch->served_need = asker->need;
	watch->served_ms = clock_now_ms();
	struct ranking *ranking = needs_recall(&device->budget);
	for (int i = 1; ranking && i < ranking->count; i++)
		if (ranking->members[i].status.id == asker->id)
			watch->served_need.measured_ms =
				ranking->members[i].status.need.measured_ms;
	free(ranking);
}

static void
serve_need(struct device *device, struct ranking *ranking)
{
	struct sleep_watch *watch = &device->watch;
	if (!capture_is_under_way())
		ranking->room = prospect_measure(device, NULL);
	struct share share = ranking_share(ranking);
	if (share.bytes == 0 || clock_now_ms() < busy_until_ms ||
	    (share.asker->id == watch->served_id &&
	     share.asker->need.measured_ms == watch->served_need.measured_ms))
		return;
	try_sleep((struct sleep_order){share.preempts ? SLEEP_FOR_PRIORITY
						      : SLEEP_FOR_NEIGHBOUR,
				       device, amount_for(watch, &share)});
	note_served(device, share.asker);
}

/* What the card lacks, if others have grown since the job's last call. */
static uint64_t
pressure_bytes(struct device *device)
{
	struct sleep_watch *watch = &device->watch;
	const struct budget *budget = &device->budget;
	uint64_t wanted_bytes =
		options_amount_bytes(&settings.pressure, budget->total_bytes);
	CUcontext context = pool_context(device->pool);
	uint64_t free_bytes;
	if (wanted_bytes == 0 || !context || capture_is_under_way() ||
	    context_card_free(context, &free_bytes) != CUDA_SUCCESS)
		return 0;
	uint64_t bytes = sub_saturating(budget->total_bytes,
					free_bytes + budget->held_bytes);
	/* One reading is too low if the pool is releasing memory just then. */
	uint64_t earlier_bytes =
		watch->has_other_bytes ? watch->other_bytes : bytes;
	watch->least_other_bytes =
		has_been_active || !watch->has_other_bytes
			? earlier_bytes
			: min_u64(watch->least_other_bytes,
				  max_u64(earlier_bytes, bytes));
	watch->other_bytes = bytes;
	watch->has_other_bytes = true;
	return bytes > watch->least_other_bytes + OTHERS_CHANGE_BYTES
		       ? sub_saturating(wanted_bytes, free_bytes)
		       : 0;
}

/* A job of lower priority must not get by pressure what it cannot ask for. */
static void
relieve_pressure(struct device *device, const struct ranking *ranking)
{
	uint64_t bytes =
		settings.sleep_mode >= SLEEP_AUTO ? pressure_bytes(device) : 0;
	if (bytes == 0 || idle_in_ms() > 0 || is_waiting() ||
	    ranking->has_lower_priority)
		return;
	offer_refresh(device);
	if (offer_bytes(device) > 0)
		try_sleep((struct sleep_order){SLEEP_FOR_PRESSURE, device,
					       bytes});
}

static void
check_card(struct device *device)
{
	watch_requests(device);
	publish_offer(device);
	struct ranking *ranking = needs_recall(&device->budget);
	if (!ranking)
		return;
	if (ranking_has_need(ranking, PRIORITY_LOW))
		serve_need(device, ranking);
	else
		relieve_pressure(device, ranking);
	free(ranking);
}

/* A failure is tried again when the job has been quiet for twice as long. */
static void
check_timeout(void)
{
	static uint64_t next_try_ms;
	if (has_been_active)
		next_try_ms = 0;
	if (settings.sleep_mode < SLEEP_AUTO || is_fully_asleep ||
	    has_been_active || is_waiting() || !quiet_is_past_timeout(&quiet) ||
	    clock_now_ms() < max_u64(busy_until_ms, next_try_ms) ||
	    offer_is_suspended())
		return;
	bool was_awake = !sleep_has_begun();
	is_fully_asleep =
		try_sleep((struct sleep_order){.trigger = SLEEP_FOR_TIMEOUT});
	quiet.slept_for_timeout |= was_awake && sleep_has_begun();
	if (!is_fully_asleep && !has_been_active)
		next_try_ms = clock_now_ms() +
			      max_u64(TIMEOUT_RETRY_MS,
				      clock_now_ms() - quiet.active_ms);
}

void
policy_check(void)
{
	if (settings.sleep_mode == SLEEP_OFF || !driver_is_loaded())
		return;
	sleep_drop_freed();
	has_been_active = false;
	observe_job();
	DEVICE_FOR_EACH (device)
		check_card(device);
	check_timeout();
}
