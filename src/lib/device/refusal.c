#include "device/refusal.h"

#include "base/clock.h"
#include "driver/capture.h"
#include "driver/mem.h"
#include "frameworks/monitor.h"
#include "log/log.h"
#include "process/lifecycle.h"
#include "stats/holders.h"

/* Refusals with one cause make one record in this long. */
#define EPISODE_MS 5000

/* A framework that empties its cache and retries has done so by then. */
#define RECOVERY_MS 500

static enum refusal_cause
limit_cause(const struct device *device, uint64_t needed_bytes)
{
	const struct budget *budget = &device->budget;
	uint64_t own_room_bytes =
		sub_saturating(budget->cap_bytes,
			       budget->charged_bytes + budget->overhead_bytes);
	bool is_groups_cap =
		budget->cap_bytes ==
		options_group_limit_bytes(&settings, device->ordinal,
					  budget->total_bytes);
	return *settings.group &&
			       (is_groups_cap || needed_bytes <= own_room_bytes)
		       ? CAUSE_GROUP
		       : CAUSE_CAP;
}

static enum refusal_cause
cause_of(const struct device *device, uint64_t requested_bytes,
	 const struct supply *supply)
{
	uint64_t needed_bytes =
		sub_saturating(requested_bytes, supply->spare_bytes);
	uint64_t room_bytes = round_down(supply->room_bytes, NATIVE_PAGE_BYTES);
	uint64_t card_bytes =
		round_down(supply->card_free_bytes, NATIVE_PAGE_BYTES);
	if (budget_is_capped(&device->budget) && needed_bytes > room_bytes)
		return limit_cause(device, needed_bytes);
	if (needed_bytes > card_bytes)
		return CAUSE_CARD_FULL;
	if (requested_bytes > min_u64(room_bytes, card_bytes))
		return CAUSE_FRAGMENTATION;
	/* It seems to fit, but the driver rounded it up or had no room. */
	return room_bytes < card_bytes ? limit_cause(device, needed_bytes)
				       : CAUSE_CARD_FULL;
}

static void
tell_outcome_locked(struct episode *episode)
{
	if (episode->is_untold)
		log_refusal_outcome(&episode->latest);
	episode->has_alarmed |=
		episode->is_untold && !episode->latest.is_recovered;
	episode->is_untold = false;
}

static struct refusal
describe(struct device *device, uint64_t requested_bytes,
	 const struct supply *supply)
{
	struct pool_figures figures;
	pool_read_figures(device->pool, false, &figures);
	struct budget *budget = &device->budget;
	struct refusal refusal = {
		.device = device->ordinal,
		.cause = cause_of(device, requested_bytes, supply),
		.requested_bytes = requested_bytes,
		.total_bytes = budget->total_bytes,
		.cap_bytes = budget->cap_bytes,
		.card_free_bytes = supply->card_free_bytes,
		.other_bytes = sub_saturating(
			budget->total_bytes,
			supply->card_free_bytes + budget->overhead_bytes +
				sub_saturating(budget->held_bytes,
					       budget->managed_bytes)),
		.group_other_bytes = budget_group_bytes(budget),
		.pool = figures.now,
		.holder_names = holders_names,
		.caller = holders_origin(ROUTE_MALLOC).holder,
		.framework = cooperate_caller(),
		.is_in_capture = capture_is_under_way(),
	};
	for (int i = 0; i < HOLDER_LIMIT; i++)
		refusal.holder_bytes[i] = figures.usage.holders[i].live_bytes;
	cooperate_recall(device, &figures.usage, refusal.frameworks);
	return refusal;
}

/* A framework's next try replaces its last, whatever each one's cause is. */
static bool
is_being_retried(const struct episode *episode, uint64_t now_ms)
{
	return episode->awaits_recovery &&
	       episode->latest.framework != FRAMEWORK_NONE &&
	       now_ms - episode->latest_ms < RECOVERY_MS;
}

void
refusal_note(struct device *device, uint64_t requested_bytes,
	     const struct supply *supply)
{
	struct refusal refusal = describe(device, requested_bytes, supply);
	struct episode *episode = &device->episode;
	uint64_t now_ms = clock_now_ms();
	pthread_mutex_lock(&episode->lock);
	refusal.ordinal = episode->latest.ordinal + 1;
	/* The cause of a framework's refusal is open until its outcome. */
	bool is_different = refusal.framework != episode->latest.framework ||
			    (refusal.framework == FRAMEWORK_NONE &&
			     refusal.cause != episode->latest.cause);
	if (refusal.ordinal == 1 || is_different ||
	    now_ms - episode->began_ms >= EPISODE_MS) {
		if (is_different || !is_being_retried(episode, now_ms))
			tell_outcome_locked(episode);
		episode->began_ms = now_ms;
		episode->has_alarmed = false;
		log_refusal(&refusal);
	}
	if (device->counters)
		device->counters->refusals = refusal.ordinal;
	episode->latest = refusal;
	episode->latest_ms = now_ms;
	episode->is_untold = !episode->has_alarmed;
	episode->awaits_recovery = true;
	pthread_mutex_unlock(&episode->lock);
}

static int
holder_of(const struct refusal *refusal, enum framework framework)
{
	for (int i = 0; i < HOLDER_LIMIT; i++)
		if (refusal->holder_bytes[i] > 0 &&
		    bridge_framework_of(holders_names[i]) == framework)
			return i;
	return 0;
}

void
refusal_note_error(struct device *device, enum framework framework,
		   uint64_t requested_bytes, const struct supply *supply)
{
	struct refusal refusal = describe(device, requested_bytes, supply);
	refusal.framework = framework;
	refusal.caller = holder_of(&refusal, framework);
	struct supply with_cache = *supply;
	with_cache.spare_bytes +=
		framework_cached_bytes(&refusal.frameworks[framework]);
	refusal.cause = cause_of(device, requested_bytes, &with_cache);

	struct episode *episode = &device->episode;
	uint64_t now_ms = clock_now_ms();
	pthread_mutex_lock(&episode->lock);
	bool was_refused = episode->awaits_recovery &&
			   episode->latest.framework == framework;
	if (!was_refused &&
	    requested_bytes <=
		    min_u64(supply->room_bytes, supply->card_free_bytes)) {
		refusal.cause = CAUSE_CAP;
		refusal.is_frameworks_limit = true;
	}
	if (!was_refused)
		tell_outcome_locked(episode);
	refusal.ordinal = episode->latest.ordinal + !was_refused;
	episode->is_untold = !episode->has_alarmed ||
			     refusal.cause != episode->error_cause ||
			     now_ms - episode->began_ms >= EPISODE_MS;
	if (episode->is_untold)
		episode->began_ms = now_ms;
	episode->error_cause = refusal.cause;
	episode->latest = refusal;
	episode->awaits_recovery = false;
	tell_outcome_locked(episode);
	pthread_mutex_unlock(&episode->lock);
}

void
refusal_note_success(struct device *device, uint64_t size_bytes)
{
	/* Frameworks retry at the same size, at nine tenths, or at half. */
	struct episode *episode = &device->episode;
	pthread_mutex_lock(&episode->lock);
	if (size_bytes >= episode->latest.requested_bytes / 5 * 2) {
		episode->latest.is_recovered = true;
		episode->awaits_recovery = false;
	}
	pthread_mutex_unlock(&episode->lock);
}

void
refusal_settle(struct device *device, bool is_exiting)
{
	struct episode *episode = &device->episode;
	if (!clock_lock_within(&episode->lock, 500))
		return;
	if (is_exiting || clock_now_ms() - episode->latest_ms >= RECOVERY_MS) {
		tell_outcome_locked(episode);
		episode->awaits_recovery = false;
	}
	pthread_mutex_unlock(&episode->lock);
}
