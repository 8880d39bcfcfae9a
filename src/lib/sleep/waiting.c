#include "sleep/waiting.h"

#include "base/clock.h"
#include "base/message.h"
#include "budget/needs.h"
#include "budget/requests.h"
#include "budget/wakeup.h"
#include "common/background_lock.h"
#include "common/config.h"
#include "driver/vmm.h"
#include "pool/spill.h"
#include "reclaim/prospect.h"
#include "sleep/policy.h"
#include "sleep/wait_reason.h"

#define SHORTEST_POLL_MS 2
#define LONGEST_POLL_MS 50
#define PROBE_INTERVAL_MS 500
#define LONGEST_RETRY_MS 2000
#define LONGEST_REQUEST_INTERVAL_MS 2000

/* For the neighbours' answers, and for any progress. */
#define PATIENCE_MS 3000

/* A hand-over is not worth a warning, unless it takes this long. */
#define SILENT_MS 5000
#define WARNING_INTERVAL_MS 60000

/* A card that refuses what it shows as free is asked for a little more. */
#define MARGIN_BYTES (32 * MIB)
#define FAILURE_LIMIT 4

static struct need
need_on(const struct waiting *waiting, const struct device *device)
{
	enum need_stage stage =
		waiting->is_answered ? NEED_PRESSING : NEED_ASKING;
	return (struct need){.bytes = device->budget.sleeping_bytes,
			     .since_ms = waiting->since_ms ? waiting->since_ms
							   : clock_now_ms(),
			     .stage = waiting->is_deferred ? NEED_DEFERRED
							   : stage,
			     .is_wake = true};
}

static struct verdict
judge(const struct waiting *waiting, struct device *device)
{
	struct need need = need_on(waiting, device);
	return prospect_judge(device, NULL, &need, device->watch.wake_request);
}

static uint64_t
lacking_bytes(const struct verdict *verdict)
{
	return max_u64(verdict->card_lacking_bytes,
		       verdict->group_lacking_bytes);
}

/*
 * The card's figure can be too low, so now and then the driver is asked. One
 * that fails is no reason to wait: the try must meet the error and report it.
 */
static bool
has_room(const struct waiting *waiting, struct device *device, bool may_probe)
{
	struct verdict verdict = judge(waiting, device);
	return verdict.outlook == OUTLOOK_FITS ||
	       (may_probe && verdict.group_lacking_bytes == 0 &&
		vmm_probe_for_result(device->ordinal,
				     device->budget.sleeping_bytes +
					     verdict.ahead_bytes) !=
			CUDA_ERROR_OUT_OF_MEMORY);
}

bool
waiting_may_take_room(struct waiting *waiting, struct device *device)
{
	if (device->budget.sleeping_bytes == 0)
		return true;
	uint64_t now_ms = clock_now_ms();
	bool may_probe = now_ms >= waiting->next_probe_ms;
	waiting->is_refused = now_ms < waiting->next_try_ms;
	DEVICE_FOR_EACH (card)
		if (!waiting->is_refused && card->budget.sleeping_bytes > 0 &&
		    card->stock.count == 0)
			waiting->is_refused =
				!has_room(waiting, card, may_probe);
	if (waiting->is_refused && may_probe)
		waiting->next_probe_ms = now_ms + PROBE_INTERVAL_MS;
	return !waiting->is_refused;
}

uint64_t
waiting_lacking_bytes(const struct waiting *waiting, struct device *device)
{
	if (!waiting->has_no_prospect || device->budget.sleeping_bytes == 0)
		return 0;
	struct verdict verdict = judge(waiting, device);
	return min_u64(lacking_bytes(&verdict), device->budget.sleeping_bytes);
}

bool
waiting_may_spill(const struct waiting *waiting)
{
	bool lacks = false;
	if (clock_now_ms() < waiting->next_try_ms)
		return false;
	DEVICE_FOR_EACH (device) {
		uint64_t bytes =
			options_allow_spill(&settings)
				? waiting_lacking_bytes(waiting, device)
				: 0;
		if (bytes > 0 && !pool_can_spill(device->pool, bytes))
			return false;
		lacks |= bytes > 0;
	}
	return lacks;
}

void
waiting_note_stock(void)
{
	DEVICE_FOR_EACH (device)
		needs_note_wake(&device->budget);
}

/* Only the first request is waited for. Later ones fetch what is freed since.
 */
static void
ask_for_free_memory(struct waiting *waiting)
{
	uint64_t now_ms = clock_now_ms();
	uint64_t waited_ms = now_ms - waiting->since_ms;
	bool asks = now_ms >= waiting->next_request_ms;
	bool is_answered = true;
	DEVICE_FOR_EACH (device) {
		struct neighbours *neighbours = device->budget.neighbours;
		uint64_t *first = &device->watch.wake_request;
		if (!neighbours || device->budget.sleeping_bytes == 0)
			continue;
		uint64_t request = asks ? requests_ask(neighbours) : 0;
		*first = *first ? *first : request;
		if (waiting->is_answered || !*first ||
		    requests_have_answered(neighbours, *first))
			continue;
		if (waited_ms < PATIENCE_MS)
			is_answered = false;
		else
			requests_give_up(neighbours, *first);
	}
	waiting->is_answered |= is_answered;
	if (asks)
		waiting->next_request_ms =
			now_ms + min_u64(PROBE_INTERVAL_MS + waited_ms,
					 LONGEST_REQUEST_INTERVAL_MS);
	if (asks || !is_answered)
		wakeup_all();
}

/* The card with the worst outlook, which holds up the others. */
struct worst {
	struct device *device;
	struct verdict verdict;
	/* These are of all cards. */
	uint64_t lacking_bytes;
	uint64_t copied_bytes;
};

/* Nobody sleeps for a part of a need, so a spill's part is left out of it. */
static uint64_t
unasked_bytes(const struct waiting *waiting, struct device *device)
{
	return waiting->has_no_prospect ? pool_spill_room_bytes(device->pool)
					: 0;
}

/* Nobody sleeps on one card while another cannot have its room. */
static void
publish_needs(struct waiting *waiting, struct worst *worst)
{
	bool is_deferred = waiting->failure_count > FAILURE_LIMIT;
	int card_count = 0;
	DEVICE_FOR_EACH (device) {
		if (device->budget.sleeping_bytes == 0)
			continue;
		struct verdict verdict = judge(waiting, device);
		worst->lacking_bytes += lacking_bytes(&verdict);
		worst->copied_bytes += verdict.copied_bytes;
		if (card_count++ == 0 ||
		    verdict.outlook > worst->verdict.outlook) {
			worst->device = device;
			worst->verdict = verdict;
		}
	}
	waiting->is_deferred =
		is_deferred ||
		(card_count > 1 && worst->verdict.outlook > OUTLOOK_COVERED);

	DEVICE_FOR_EACH (device) {
		struct need need = need_on(waiting, device);
		need.bytes = sub_saturating(need.bytes,
					    unasked_bytes(waiting, device));
		if (need.bytes == 0) {
			/* It still gives up its pages there, as a waiter. */
			need.stage = NEED_DEFERRED;
		} else if (!is_deferred) {
			need.bytes +=
				MARGIN_BYTES * (uint64_t)waiting->failure_count;
		}
		need.room = prospect_measure(device, NULL);
		needs_publish(&device->budget, &need);
	}
}

static void
weigh_prospect(struct waiting *waiting, const struct worst *worst)
{
	uint64_t now_ms = clock_now_ms();
	enum outlook outlook = worst->verdict.outlook;
	if (!waiting->is_answered ||
	    worst->lacking_bytes < waiting->least_lacking_bytes ||
	    worst->copied_bytes > waiting->seen_copied_bytes ||
	    (outlook == OUTLOOK_SOON &&
	     now_ms - waiting->since_ms <= RANKING_SOON_MS))
		waiting->hope_until_ms = now_ms + PATIENCE_MS;
	waiting->least_lacking_bytes =
		min_u64(waiting->least_lacking_bytes, worst->lacking_bytes);
	waiting->seen_copied_bytes = worst->copied_bytes;
	waiting->has_no_prospect =
		waiting->is_answered &&
		(outlook == OUTLOOK_NONE || now_ms >= waiting->hope_until_ms);
}

/* The interval doubles. */
static void
warn_if_due(struct waiting *waiting, const struct worst *worst,
	    struct wake_report *report)
{
	uint64_t now_ms = clock_now_ms();
	uint64_t waited_ms = now_ms - waiting->since_ms;
	if (now_ms < waiting->next_warning_ms ||
	    (waited_ms < SILENT_MS &&
	     (!waiting->has_no_prospect || waiting_may_spill(waiting))))
		return;
	wait_reason_write(worst->device, &worst->verdict, report->obstacle,
			  sizeof(report->obstacle));
	message(LEVEL_WARN, "the job waits to wake, because %s",
		report->obstacle);
	*report->obstacle = '\0';
	waiting->next_warning_ms =
		now_ms + max_u64(WARNING_INTERVAL_MS, waited_ms);
}

/* Exit itself is the first interruption. */
static bool
is_context_ending(void)
{
	return background_interruptions > 1;
}

/* Two exiting jobs could otherwise each hold what the other waits for. */
static void
stand_in_for_background(void)
{
	struct context_guard guard;
	if (context_enter(&guard, NULL) != CUDA_SUCCESS)
		return;
	if (background_begin_unless(is_context_ending)) {
		policy_check();
		background_end();
	}
	context_leave(&guard);
	DEVICE_FOR_EACH (device) {
		struct neighbours *neighbours = device->budget.neighbours;
		uint64_t request =
			neighbours ? requests_unanswered(neighbours) : 0;
		if (request)
			requests_answer(neighbours, request);
	}
}

static void
begin(struct waiting *waiting)
{
	waiting->since_ms = clock_now_ms();
	waiting->least_lacking_bytes = UINT64_MAX;
	sleep_totals.waiting_since_ms = waiting->since_ms;
}

/* Each failed try has made and released a handle for every page. */
static void
note_failure(struct waiting *waiting)
{
	waiting->next_try_ms =
		clock_now_ms() +
		min_u64((uint64_t)LONGEST_POLL_MS << waiting->failure_count,
			LONGEST_RETRY_MS);
	waiting->failure_count += waiting->failure_count <= FAILURE_LIMIT + 1;
}

bool
waiting_for_room(struct waiting *waiting, struct device *device,
		 struct wake_report *report)
{
	if (!waiting->since_ms)
		begin(waiting);
	if (!waiting->is_refused)
		note_failure(waiting);
	waiting->is_refused = false;

	ask_for_free_memory(waiting);
	struct worst worst = {.device = device};
	publish_needs(waiting, &worst);
	weigh_prospect(waiting, &worst);
	uint64_t now_ms = clock_now_ms();
	if (now_ms >= waiting->deadline_ms) {
		wait_reason_write(worst.device, &worst.verdict,
				  report->obstacle, sizeof(report->obstacle));
		return false;
	}
	warn_if_due(waiting, &worst, report);
	if (background_is_stopped())
		stand_in_for_background();

	uint64_t poll_ms = SHORTEST_POLL_MS + (now_ms - waiting->since_ms) / 16;
	if (!waiting->has_no_prospect)
		wakeup_all();
	clock_sleep_us(1000 * min_u64(min_u64(poll_ms, LONGEST_POLL_MS),
				      waiting->deadline_ms - now_ms));
	return true;
}

uint64_t
waiting_end(struct waiting *waiting, uint64_t move_ms)
{
	if (!waiting->since_ms)
		return 0;
	DEVICE_FOR_EACH (device) {
		needs_withdraw(&device->budget);
		device->watch.wake_request = 0;
	}
	uint64_t waited_ms =
		sub_saturating(clock_now_ms() - waiting->since_ms, move_ms);
	sleep_totals.waiting_since_ms = waiting->since_ms = 0;
	sleep_totals.waited_ms += waited_ms;
	return waited_ms;
}
