#include "sleep/quiet.h"

#include "base/clock.h"
#include "base/units.h"
#include "common/config.h"

#define IDLE_MS 2000
#define DOUBLING_LIMIT 3

/* After a wake the job runs for so many times as long as it was moved. */
#define RUN_FACTOR 10

static uint64_t
timeout_ms(const struct quiet *quiet)
{
	if (settings.sleep_ms == SLEEP_MS_UNSET)
		return (uint64_t)SLEEP_SHORTEST_MS << quiet->doubling_count;
	return settings.sleep_ms < 0 ? UINT64_MAX : (uint64_t)settings.sleep_ms;
}

void
quiet_note_call(struct quiet *quiet)
{
	quiet->active_ms = clock_now_ms();
}

/* Only a sleep that the timeout has caused says anything about it. */
void
quiet_note_wake(struct quiet *quiet, uint64_t slept_ms, uint64_t move_ms)
{
	if (quiet->slept_for_timeout && slept_ms < timeout_ms(quiet))
		quiet->doubling_count += quiet->doubling_count < DOUBLING_LIMIT;
	else if (quiet->slept_for_timeout)
		quiet->doubling_count -= quiet->doubling_count > 0;
	quiet->slept_for_timeout = false;
	quiet->active_ms = quiet->woke_ms = clock_now_ms();
	quiet->move_ms = move_ms;
}

uint64_t
quiet_idle_in_ms(const struct quiet *quiet)
{
	uint64_t idle_ms =
		settings.idle_ms >= 0 ? (uint64_t)settings.idle_ms : IDLE_MS;
	idle_ms = max_u64(min_u64(idle_ms, timeout_ms(quiet)), quiet->move_ms);
	return sub_saturating(idle_ms, clock_now_ms() - quiet->active_ms);
}

uint64_t
quiet_preempt_in_ms(const struct quiet *quiet)
{
	return sub_saturating(RUN_FACTOR * quiet->move_ms,
			      clock_now_ms() - quiet->woke_ms);
}

bool
quiet_is_past_timeout(const struct quiet *quiet)
{
	return clock_now_ms() - quiet->active_ms >= timeout_ms(quiet);
}
