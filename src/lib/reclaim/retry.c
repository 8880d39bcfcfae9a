#include "reclaim/retry.h"

#include <stdlib.h>

#include "base/clock.h"
#include "budget/needs.h"
#include "device/mempools.h"
#include "device/pending_frees.h"
#include "device/refusal.h"
#include "driver/vmm.h"
#include "frameworks/monitor.h"
#include "log/log.h"
#include "pool/spill.h"
#include "reclaim/release.h"

/* Other threads can take the room that is made, so a round is bounded. */
#define TRY_LIMIT 256

/* Others can also take the room on the card that a spill has counted on. */
#define SPILL_LIMIT 3

/* The first guess at what a request of unknown size lacks. */
#define GUESS_BYTES (16 * MIB)

static bool
ask_pool(struct retry *retry, int step)
{
	if (step == POOL_RELEASE_PAGES && retry->uses_pages)
		return false;
	return pool_reclaim_step(retry->device->pool, step, &retry->stream,
				 &retry->round.lacking_bytes);
}

static bool
evict_pages(struct retry *retry, int step)
{
	return retry->cache_use == CACHE_BY_STEP && ask_pool(retry, step);
}

/* It yields if a spill has failed. */
static bool
keeps_headroom(const struct retry *retry)
{
	return retry->prefers_spill && retry->spill_count < SPILL_LIMIT;
}

/* Nobody waits just to leave the card its headroom, but a paged cache. */
static bool
use_headroom(struct retry *retry, int unused)
{
	(void)unused;
	if (retry->uses_headroom || retry->cache_use == CACHE_EVICTS ||
	    keeps_headroom(retry))
		return false;
	return retry->uses_headroom = true;
}

/* What must become free, beside what the cap and the card still have. */
static uint64_t
wanted_from_streams_bytes(const struct retry *retry)
{
	struct supply supply =
		supply_measure(retry->device, retry->stream.context);
	return sub_saturating(retry->size_bytes, supply_unheld_bytes(&supply));
}

/* A stream-ordered request can leave the waiting to its stream. */
static bool
wait_in_stream(struct retry *retry, int unused)
{
	(void)unused;
	return retry->waits &&
	       pool_add_wait(retry->device->pool, &retry->stream,
			     wanted_from_streams_bytes(retry), retry->waits);
}

/* A long round has met many small frees, and waits for them all. */
static bool
wait_for_streams(struct retry *retry, int step)
{
	uint64_t wanted_bytes = retry->round.try_count > TRY_LIMIT / 8
					? UINT64_MAX
					: wanted_from_streams_bytes(retry);
	return pool_reclaim_step(retry->device->pool, step, &retry->stream,
				 &wanted_bytes);
}

static bool
wait_for_tensors(struct retry *retry, int step)
{
	return retry->cache_use != CACHE_SPARED && ask_pool(retry, step);
}

/* Once a round without a wait, and once with if our limit is in the way. */
static bool
trim_mempools(struct retry *retry, int may_wait)
{
	if (retry->round.trim_count > may_wait ||
	    (may_wait && retry->size_bytes <= retry->supply.available_bytes))
		return false;
	retry->round.trim_count++;
	return mempool_make_room(retry->device, retry->stream.context,
				 may_wait);
}

static bool
wait_for_driver_frees(struct retry *retry, int unused)
{
	(void)unused;
	return pending_frees_wait(retry->device, retry->size_bytes);
}

static bool
wait_for_reservations(struct retry *retry, int wait_us)
{
	const struct budget *budget = &retry->device->budget;
	if (budget->charged_bytes + budget->managed_bytes == budget->held_bytes)
		return false;
	clock_sleep_us((uint64_t)wait_us);
	return true;
}

static uint64_t
own_free_bytes(const struct retry *retry)
{
	return retry->supply.spare_bytes + retry->evictable_bytes;
}

/* What the request lacks even if all of our free memory goes to it. */
static uint64_t
shortfall_bytes(const struct retry *retry)
{
	return sub_saturating(retry->size_bytes,
			      supply_unheld_bytes(&retry->supply) +
				      own_free_bytes(retry));
}

static bool
flush_frameworks(struct retry *retry, int unused)
{
	(void)unused;
	if (retry->has_flushed)
		return false;
	retry->has_flushed = true;
	return monitor_flush(retry->device, shortfall_bytes(retry));
}

static uint64_t
spill_room_bytes(const struct retry *retry)
{
	return retry->may_spill ? pool_spill_room_bytes(retry->device->pool)
				: 0;
}

/* Others can only help a request that our own cap, or a spill, has room for. */
static bool
ask_neighbours(struct retry *retry, int unused)
{
	(void)unused;
	uint64_t own_bytes = budget_own_available_bytes(&retry->device->budget);
	uint64_t most_bytes = own_bytes + own_free_bytes(retry);
	bool could_help =
		supply_unheld_bytes(&retry->supply) < own_bytes &&
		retry->size_bytes <= most_bytes + spill_room_bytes(retry);
	if (!could_help && !retry->request.number)
		return false;
	uint64_t size_bytes = retry->size_bytes - retry->unasked_bytes;
	struct neighbour_want want = {
		retry->stream.context,
		retry->may_spill ? min_u64(size_bytes, most_bytes) : size_bytes,
		.own_bytes = own_free_bytes(retry)};
	/* Its next request may evict, and then needs nobody's sleep. */
	want.spares_sleepers = retry->cache_use == CACHE_SPARED &&
			       needs_have_audience(&retry->device->budget) &&
			       pool_evictable_bytes(retry->device->pool) >=
				       max_u64(shortfall_bytes(retry), 1);
	return neighbours_ask(retry->device, &retry->request, &want);
}

/* Only a round's last try spills, when all our free memory is in its reach. */
static bool
allow_spill(struct retry *retry, int unused)
{
	(void)unused;
	if (!retry->may_spill || retry->spill_count == SPILL_LIMIT)
		return false;
	uint64_t bytes = spill_room_bytes(retry);
	if (pool_can_spill(retry->device->pool, shortfall_bytes(retry))) {
		retry->spill_count++;
		retry->spill_room_bytes = bytes;
		return true;
	}
	/* Nobody sleeps for a part of a request, so they are asked for less. */
	if (bytes == 0 || bytes >= retry->size_bytes ||
	    retry->unasked_bytes > 0 || !retry->request.number)
		return false;
	retry->unasked_bytes = bytes;
	retry->request = (struct neighbour_request){0};
	return true;
}

enum step_kind {
	STEP_LOCAL,
	/* Taken also after a gain, unless the request can use our pages. */
	STEP_RELEASE,
	/* Taken when the others are used up. A gain starts a new round. */
	STEP_REMOTE,
};

/* The order of reclaiming. The first step that gains leads to a try. */
static const struct step {
	enum step_kind kind;
	int argument;
	bool (*take)(struct retry *retry, int argument);
} steps[] = {
	{STEP_LOCAL, POOL_COLLECT_FREES, ask_pool},
	{STEP_RELEASE, POOL_RELEASE_PAGES, ask_pool},
	{STEP_RELEASE, POOL_RELEASE_SEGMENTS, ask_pool},
	{STEP_LOCAL, POOL_EVICT_PAGES, evict_pages},
	{STEP_LOCAL, false, trim_mempools},
	{STEP_LOCAL, 0, use_headroom},
	{STEP_LOCAL, POOL_WAIT_FOR_TRANSFERS, ask_pool},
	{STEP_LOCAL, 0, wait_in_stream},
	{STEP_LOCAL, POOL_WAIT_FOR_STREAMS, wait_for_streams},
	{STEP_LOCAL, 0, wait_for_driver_frees},
	{STEP_LOCAL, POOL_WAIT_FOR_TENSORS, wait_for_tensors},
	{STEP_LOCAL, true, trim_mempools},
	{STEP_LOCAL, 200, wait_for_reservations},
	{STEP_REMOTE, 0, flush_frameworks},
	{STEP_REMOTE, 0, ask_neighbours},
	{STEP_REMOTE, 0, allow_spill},
};

static bool
take_step(struct retry *retry, bool is_remote)
{
	bool has_gained = false;
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		if (has_gained &&
		    (steps[i].kind != STEP_RELEASE || retry->uses_pages))
			break;
		if (is_remote == (steps[i].kind == STEP_REMOTE))
			has_gained |= steps[i].take(retry, steps[i].argument);
	}
	return has_gained;
}

static void
measure(struct retry *retry)
{
	retry->supply = supply_measure(retry->device, retry->stream.context);
	if (retry->cache_use != CACHE_SPARED)
		retry->evictable_bytes =
			pool_evictable_bytes(retry->device->pool);
}

/* Only the driver can say that the card lacks the room. */
static bool
could_fit(struct retry *retry)
{
	uint64_t needed_bytes =
		sub_saturating(retry->size_bytes, own_free_bytes(retry));
	if (needed_bytes > retry->supply.card_free_bytes &&
	    needed_bytes <= retry->supply.available_bytes &&
	    needed_bytes <= needs_spare_bytes(&retry->device->budget) &&
	    vmm_probe(retry->device->ordinal, needed_bytes))
		retry->supply.card_free_bytes = needed_bytes;
	return shortfall_bytes(retry) <= retry->spill_room_bytes;
}

/* False if it cannot fit: frameworks probe with huge requests, at no cost. */
static bool
begin_round(struct retry *retry)
{
	measure(retry);
	if (!could_fit(retry))
		return false;
	uint64_t missing_bytes = sub_saturating(
		retry->size_bytes, supply_unheld_bytes(&retry->supply));
	retry->round.try_count = retry->round.trim_count = 0;
	retry->uses_headroom = false;
	retry->round.wanted_bytes = retry->size_bytes
					    ? max_u64(missing_bytes, 2 * MIB)
					    : GUESS_BYTES;
	retry->round.before = log_wants(LEVEL_EVENTS)
				      ? malloc(sizeof(*retry->round.before))
				      : NULL;
	if (retry->round.before)
		device_snapshot(retry->device, false, retry->round.before);
	return true;
}

static void
end_round(struct retry *retry, CUresult result)
{
	struct device_snapshot *before = retry->round.before;
	if (before && result == CUDA_SUCCESS && before->pool.now.free_bytes > 0)
		release_log(retry->device, before, "emergency");
	free(before);
	if (result == CUDA_ERROR_OUT_OF_MEMORY)
		measure(retry);
}

bool
retry_after(struct retry *retry, CUresult result)
{
	bool is_short = result == CUDA_ERROR_OUT_OF_MEMORY;
	bool is_in_round =
		retry->is_retry && is_short && !retry->round.is_ending;
	if (retry->is_retry && !is_in_round)
		end_round(retry, result);
	if (result == CUDA_SUCCESS && retry->device->burst.awaits_recovery)
		refusal_note_success(retry->device, retry->size_bytes);
	if (!is_short) {
		neighbours_end(retry->device, &retry->request);
		return false;
	}

	if (!retry->is_retry)
		is_in_round = begin_round(retry);
	while (!is_in_round && take_step(retry, true))
		is_in_round = begin_round(retry);
	if (!is_in_round) {
		if (retry->size_bytes > 0)
			refusal_note(retry->device, retry->size_bytes,
				     &retry->supply);
		return false;
	}

	retry->round.lacking_bytes = retry->round.wanted_bytes;
	retry->round.wanted_bytes =
		min_u64(2 * retry->round.wanted_bytes, UINT64_MAX / 4);
	retry->is_retry = true;
	retry->round.is_ending = ++retry->round.try_count == TRY_LIMIT ||
				 !take_step(retry, false);
	retry->spills = retry->round.is_ending && retry->spill_room_bytes > 0;
	retry->uses_headroom |= retry->spills || (retry->round.is_ending &&
						  !keeps_headroom(retry));
	return true;
}
