#include "stats/sleep.h"

#include "base/clock.h"
#include "base/units.h"

struct sleep_totals sleep_totals;

static uint64_t
ms_since(uint64_t since_ms)
{
	return since_ms ? sub_saturating(clock_now_ms(), since_ms) : 0;
}

/* A total that has been published never falls, though a wake may overtake. */
static uint64_t
at_least_shown(_Atomic uint64_t *shown_ms, uint64_t total_ms)
{
	uint64_t known_ms = *shown_ms;
	while (total_ms > known_ms &&
	       !atomic_compare_exchange_weak(shown_ms, &known_ms, total_ms))
		;
	return max_u64(total_ms, known_ms);
}

void
sleep_take_sample(struct sleep_sample *sample)
{
	static _Atomic uint64_t shown_slept_ms;
	static _Atomic uint64_t shown_waited_ms;
	const struct sleep_totals *totals = &sleep_totals;
	/* A wake clears a start before it adds to a total, so none counts
	 * twice. */
	uint64_t slept_ms = totals->slept_ms;
	uint64_t waited_ms = totals->waited_ms;
	uint64_t asleep_since_ms = totals->asleep_since_ms;
	uint64_t waiting_since_ms = totals->waiting_since_ms;
	sample->state = waiting_since_ms  ? STATE_WAITING
			: asleep_since_ms ? STATE_ASLEEP
					  : STATE_AWAKE;
	sample->state_ms =
		ms_since(waiting_since_ms ? waiting_since_ms : asleep_since_ms);
	sample->slept_ms = at_least_shown(&shown_slept_ms,
					  slept_ms + ms_since(asleep_since_ms));
	sample->waited_ms = at_least_shown(
		&shown_waited_ms, waited_ms + ms_since(waiting_since_ms));
	sample->wake_count = totals->wake_count;
	sample->sleep_count = totals->sleep_count;
	sample->failed_sleep_count = totals->failed_sleep_count;
	sample->failed_wake_count = totals->failed_wake_count;
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++)
		sample->staying_bytes[reason] = totals->staying_bytes[reason];
}
