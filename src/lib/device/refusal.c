#include "device/refusal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "common/config.h"
#include "device/shortage.h"
#include "driver/capture.h"
#include "driver/mem.h"
#include "log/log.h"

/* Refusals with one cause make one record in this long. */
#define BURST_MS 5000

/* A framework that empties its cache and retries has done so by then. */
#define RECOVERY_MS 500

static enum refusal_cause
limit_cause(const struct device *device, uint64_t needed_bytes)
{
	const struct budget *budget = &device->budget;
	bool is_groups_cap =
		budget->cap_bytes ==
		options_group_limit_bytes(&settings, device->ordinal,
					  budget->total_bytes);
	return *settings.group && (is_groups_cap ||
				   needed_bytes <=
					   budget_own_available_bytes(budget))
		       ? CAUSE_GROUP
		       : CAUSE_CAP;
}

/* Whether it would fit in the room that a job of higher priority waits for. */
static bool
is_outranked(const struct supply *supply, uint64_t bytes)
{
	return supply->claimed_bytes > 0 &&
	       bytes <=
		       min_u64(supply->available_bytes,
			       supply->card_free_bytes + supply->claimed_bytes);
}

static enum refusal_cause
cause_of(const struct device *device, uint64_t requested_bytes,
	 const struct supply *supply)
{
	uint64_t needed_bytes =
		sub_saturating(requested_bytes, supply->spare_bytes);
	uint64_t available_bytes =
		round_down(supply->available_bytes, NATIVE_PAGE_BYTES);
	uint64_t card_bytes =
		round_down(supply->card_free_bytes, NATIVE_PAGE_BYTES);
	if (budget_is_capped(&device->budget) && needed_bytes > available_bytes)
		return limit_cause(device, needed_bytes);
	if (is_outranked(supply, needed_bytes > card_bytes ? needed_bytes
							   : requested_bytes))
		return CAUSE_PRIORITY;
	if (needed_bytes > card_bytes)
		return CAUSE_CARD_FULL;
	if (requested_bytes > min_u64(available_bytes, card_bytes))
		return CAUSE_FRAGMENTATION;
	/* It seems to fit, but the driver rounded it up or had no room. */
	return available_bytes < card_bytes ? limit_cause(device, needed_bytes)
					    : CAUSE_CARD_FULL;
}

/* Causes that take turns begin a burst each time. */
static bool
is_due_locked(struct refusal_burst *burst, enum refusal_record kind,
	      const struct refusal *refusal)
{
	uint64_t *quiet_until_ms =
		&burst->quiet_until_ms[kind][refusal->framework]
				      [refusal->cause];
	if (burst->began_ms < *quiet_until_ms)
		return false;
	*quiet_until_ms = burst->began_ms + BURST_MS;
	return true;
}

static void
log_outcome_as_locked(struct refusal_burst *burst, enum refusal_record kind)
{
	if (burst->is_unlogged && is_due_locked(burst, kind, &burst->latest))
		log_refusal_outcome(&burst->latest);
	burst->has_logged_error |=
		burst->is_unlogged && !burst->latest.is_recovered;
	burst->is_unlogged = false;
}

static void
log_outcome_locked(struct refusal_burst *burst)
{
	log_outcome_as_locked(burst, burst->latest.is_recovered
					     ? RECORD_RECOVERED
					     : RECORD_UNRECOVERED);
}

/* This is too large for the stack of a job's thread. */
struct draft {
	struct refusal refusal;
	struct pool_stats stats;
	struct advice_shortage shortage;
};

/* The caller frees it. Without host memory it is NULL, and goes unrecorded. */
static struct draft *
describe(struct device *device, uint64_t requested_bytes,
	 const struct supply *supply)
{
	struct draft *draft = calloc(1, sizeof(*draft));
	if (!draft)
		return NULL;
	struct refusal *refusal = &draft->refusal;
	struct pool_stats *stats = &draft->stats;
	struct budget *budget = &device->budget;
	pool_sample_stats(device->pool, false, stats);
	refusal->device = device->ordinal;
	refusal->cause = cause_of(device, requested_bytes, supply);
	refusal->requested_bytes = requested_bytes;
	refusal->total_bytes = budget->total_bytes;
	refusal->cap_bytes = budget->cap_bytes;
	refusal->card_free_bytes =
		supply->card_free_bytes + supply->claimed_bytes;
	refusal->other_bytes = sub_saturating(
		budget->total_bytes,
		refusal->card_free_bytes + budget->overhead_bytes +
			sub_saturating(budget->held_bytes,
				       budget->managed_bytes));
	refusal->group_other_bytes = budget_group_bytes(budget);
	refusal->spilled_bytes = budget->spilled_bytes;
	refusal->pool = stats->now;
	refusal->caller = holders_origin(ROUTE_MALLOC).holder;
	refusal->framework = holders_framework_of_caller();
	refusal->is_in_capture = capture_is_under_way();
	for (int i = 0; i < HOLDER_LIMIT; i++)
		refusal->holder_bytes[i] =
			stats->counters.holders[i].live_bytes;
	frameworks_read(&device->frameworks, stats, refusal->frameworks);
	lines_read(device->ordinal, LINES_OF_REFUSAL, &refusal->lines);
	return draft;
}

static void
advise(struct device *device, struct draft *draft, const struct supply *supply)
{
	if (draft->refusal.cause == CAUSE_PRIORITY)
		draft->shortage.claimed_bytes = supply->claimed_bytes;
	shortage_advise(device, &draft->shortage, &draft->refusal.advice);
}

/* A framework's next try replaces its last, whatever each one's cause is. */
static bool
is_being_retried(const struct refusal_burst *burst, uint64_t now_ms)
{
	return burst->awaits_recovery &&
	       burst->latest.framework != FRAMEWORK_NONE &&
	       now_ms - burst->latest_ms < RECOVERY_MS;
}

void
refusal_note(struct device *device, uint64_t requested_bytes,
	     const struct supply *supply)
{
	struct draft *draft = describe(device, requested_bytes, supply);
	if (!draft)
		return;
	struct refusal *refusal = &draft->refusal;
	if (supply->is_at_frameworks_limit) {
		refusal->cause = CAUSE_CAP;
		refusal->is_frameworks_limit = true;
	}
	shortage_describe(device, refusal, &draft->stats, supply->spare_bytes,
			  &draft->shortage);
	advise(device, draft, supply);

	struct refusal_burst *burst = &device->burst;
	uint64_t now_ms = clock_now_ms();
	device->frameworks.refused |= 1U << refusal->framework;
	mutex_lock(&burst->lock);
	refusal->ordinal = burst->latest.ordinal + 1;
	/* The cause of a framework's refusal is open until its outcome. */
	bool is_different = refusal->framework != burst->latest.framework ||
			    (refusal->framework == FRAMEWORK_NONE &&
			     refusal->cause != burst->latest.cause);
	if (refusal->ordinal == 1 || is_different ||
	    now_ms - burst->began_ms >= BURST_MS) {
		if (is_different || !is_being_retried(burst, now_ms))
			log_outcome_locked(burst);
		burst->began_ms = now_ms;
		burst->has_logged_error = false;
		if (is_due_locked(burst, RECORD_AT_ONCE, refusal))
			log_refusal(refusal);
	}
	if (device->counters)
		device->counters->refusals = refusal->ordinal;
	burst->latest = *refusal;
	burst->latest_ms = now_ms;
	burst->is_unlogged = !burst->has_logged_error;
	burst->awaits_recovery = true;
	mutex_unlock(&burst->lock);
	free(draft);
	log_flush();
}

static int
holder_of(const struct refusal *refusal, enum framework framework)
{
	for (int i = 0; i < HOLDER_LIMIT; i++)
		if (refusal->holder_bytes[i] > 0 &&
		    holders_framework(i) == framework)
			return i;
	return 0;
}

static bool
has_refused(struct refusal_burst *burst, enum framework framework)
{
	mutex_lock(&burst->lock);
	bool has =
		burst->awaits_recovery && burst->latest.framework == framework;
	mutex_unlock(&burst->lock);
	return has;
}

static enum refusal_cause
cause_of_no_room(const struct device *device, const struct refusal *refusal,
		 const struct supply *supply)
{
	if (is_outranked(supply, refusal->requested_bytes))
		return CAUSE_PRIORITY;
	return supply->available_bytes < supply->card_free_bytes
		       ? limit_cause(device, refusal->requested_bytes)
		       : CAUSE_CARD_FULL;
}

/*
 * An arena's error is read at exit, when the failed step has freed its tensors.
 * TensorFlow does not always say how much it wanted, and the arena is then
 * taken to lack a page.
 */
static void
describe_arena(struct device *device, struct refusal *refusal,
	       const struct supply *supply, uint64_t live_bytes)
{
	struct framework_stats *own = &refusal->frameworks[refusal->framework];
	own->now.live_bytes = min_u64(live_bytes, own->now.held_bytes);
	uint64_t cached_bytes = framework_cached_bytes(own);
	bool is_size_known = refusal->requested_bytes > 0;
	if (!is_size_known)
		refusal->requested_bytes =
			max_u64(cached_bytes,
				sub_saturating(own->limit_bytes,
					       own->now.live_bytes)) +
			NATIVE_PAGE_BYTES;
	refusal->is_frameworks_limit =
		own->limit_bytes > 0 &&
		own->limit_bytes < device->budget.cap_bytes &&
		own->now.live_bytes + refusal->requested_bytes >
			own->limit_bytes;

	uint64_t growth_bytes = sub_saturating(supply_unheld_bytes(supply),
					       ADVICE_ARENA_RESERVE_BYTES);
	refusal->cause = is_size_known && refusal->requested_bytes <=
						  cached_bytes + growth_bytes
				 ? CAUSE_FRAGMENTATION
				 : cause_of_no_room(device, refusal, supply);
}

/* Unlike a refusal of ours, this counts the framework's cache as free. */
static void
describe_cache(struct device *device, struct refusal *refusal,
	       const struct supply *supply, bool was_refused)
{
	pool_draw_map(device->pool, &refusal->map);
	struct supply with_cache = *supply;
	with_cache.spare_bytes += framework_cached_bytes(
		&refusal->frameworks[refusal->framework]);
	refusal->cause =
		cause_of(device, refusal->requested_bytes, &with_cache);
	refusal->is_frameworks_limit =
		!was_refused &&
		refusal->requested_bytes <=
			supply_unheld_bytes(supply) + supply->spare_bytes;
}

static struct draft *
describe_error(struct device *device, enum framework framework,
	       uint64_t requested_bytes, uint64_t arena_live_bytes,
	       bool was_refused)
{
	/* PyTorch has made its context current, for its own request. */
	struct stream_ref current = {0};
	if (framework == FRAMEWORK_PYTORCH)
		stream_ref_of_thread(&current);
	struct supply supply = supply_measure(device, current.context);
	struct draft *draft = describe(
		device, min_u64(requested_bytes, MOST_REQUEST_BYTES), &supply);
	if (!draft)
		return NULL;
	struct refusal *refusal = &draft->refusal;
	refusal->framework = framework;
	refusal->caller = holder_of(refusal, framework);
	if (framework_is_arena(&refusal->frameworks[framework]))
		describe_arena(device, refusal, &supply, arena_live_bytes);
	else
		describe_cache(device, refusal, &supply, was_refused);

	struct advice_shortage *shortage = &draft->shortage;
	shortage_describe(device, refusal, &draft->stats, supply.spare_bytes,
			  shortage);
	shortage->is_size_unknown = requested_bytes == 0;
	if (refusal->is_frameworks_limit)
		refusal->cause = CAUSE_CAP;
	else if (refusal->cause == CAUSE_FRAGMENTATION &&
		 !advice_blames_waste(shortage))
		refusal->cause = cause_of_no_room(device, refusal, &supply);
	advise(device, draft, &supply);
	refusal->requested_bytes = requested_bytes;
	return draft;
}

static void
note_error(struct device *device, enum framework framework,
	   uint64_t requested_bytes, uint64_t arena_live_bytes)
{
	struct refusal_burst *burst = &device->burst;
	bool was_refused = has_refused(burst, framework);
	struct draft *draft = describe_error(device, framework, requested_bytes,
					     arena_live_bytes, was_refused);
	if (!draft)
		return;
	struct refusal *refusal = &draft->refusal;
	uint64_t now_ms = clock_now_ms();
	mutex_lock(&burst->lock);
	if (!was_refused)
		log_outcome_locked(burst);
	refusal->ordinal = burst->latest.ordinal + !was_refused;
	burst->is_unlogged = !burst->has_logged_error ||
			     refusal->cause != burst->error_cause ||
			     now_ms - burst->began_ms >= BURST_MS;
	if (burst->is_unlogged)
		burst->began_ms = now_ms;
	burst->error_cause = refusal->cause;
	burst->latest = *refusal;
	burst->awaits_recovery = false;
	log_outcome_as_locked(burst, RECORD_FRAMEWORKS_ERROR);
	mutex_unlock(&burst->lock);
	free(draft);
	log_flush();
}

void
refusal_note_error(struct device *device, enum framework framework,
		   uint64_t requested_bytes)
{
	note_error(device, framework, requested_bytes, 0);
}

void
refusal_note_arena_error(struct device *device, enum framework framework,
			 uint64_t requested_bytes, uint64_t live_bytes)
{
	note_error(device, framework, requested_bytes, live_bytes);
}

void
refusal_note_success(struct device *device, uint64_t size_bytes)
{
	/* Frameworks retry at the same size, at nine tenths, or at half. */
	struct refusal_burst *burst = &device->burst;
	mutex_lock(&burst->lock);
	if (size_bytes >= burst->latest.requested_bytes / 5 * 2) {
		burst->latest.is_recovered = true;
		burst->awaits_recovery = false;
	}
	mutex_unlock(&burst->lock);
}

void
refusal_settle(struct device *device, bool is_exiting)
{
	struct refusal_burst *burst = &device->burst;
	if (!mutex_lock_within(&burst->lock, 500))
		return;
	if (is_exiting || clock_now_ms() - burst->latest_ms >= RECOVERY_MS) {
		log_outcome_locked(burst);
		burst->awaits_recovery = false;
	}
	mutex_unlock(&burst->lock);
	if (!is_exiting)
		log_flush();
}

uint64_t
refusal_count(struct device *device)
{
	mutex_lock(&device->burst.lock);
	uint64_t count = device->burst.latest.ordinal;
	mutex_unlock(&device->burst.lock);
	return count;
}
