#include "common/delay.h"

#include "base/clock.h"
#include "base/units.h"
#include "common/config.h"

#define IDLE_MS 10000
#define AGE_MS 30000

/* A release was a mistake if a quarter of it is retaken this soon. */
#define RETAKEN_DIVISOR 4
#define RETAKEN_WITHIN_MS 30000

#define LONGEST_MS 600000

/* What was learnt is halved after so long without traffic, or without use. */
#define HALVE_QUIET_MS 60000
#define HALVE_BUSY_MS 600000

/* A pause of over this part of the delay shows that all of it is still of use.
 */
#define USEFUL_PAUSE_DIVISOR 4

uint64_t
delay_pool_ms(const struct delay *delay)
{
	int64_t idle_ms = options_idle_ms(&settings);
	if (idle_ms < 0)
		return DELAY_NEVER;
	return max_u64((uint64_t)idle_ms,
		       settings.idle_ms == IDLE_UNSET ? delay->learnt_ms : 0);
}

uint64_t
delay_idle_ms(const struct delay *delay)
{
	if (settings.reclaim_ms != RECLAIM_UNSET)
		return settings.reclaim_ms < 0 ? DELAY_NEVER
					       : (uint64_t)settings.reclaim_ms;
	return options_idle_ms(&settings) < 0
		       ? DELAY_NEVER
		       : max_u64(IDLE_MS, delay->learnt_ms);
}

uint64_t
delay_short_ms(const struct delay *delay)
{
	uint64_t idle_ms = delay_idle_ms(delay);
	uint64_t short_ms = delay_pool_ms(&(struct delay){0});
	if (settings.reclaim_ms == RECLAIM_UNSET)
		short_ms = max_u64(short_ms, delay->learnt_ms);
	return idle_ms == DELAY_NEVER ? idle_ms : min_u64(idle_ms, short_ms);
}

uint64_t
delay_age_ms(const struct delay *delay)
{
	return max_u64(AGE_MS, delay_idle_ms(delay));
}

bool
delay_awaits_retaking(const struct delay *delay)
{
	return delay->released > 0 &&
	       clock_now_ms() - delay->released_at_ms <= RETAKEN_WITHIN_MS;
}

void
delay_note_release(struct delay *delay, uint64_t unused_ms, uint64_t amount,
		   uint64_t level)
{
	uint64_t now_ms = clock_now_ms();
	uint64_t unused_since_ms = sub_saturating(now_ms, unused_ms);
	/* Releases add up only within one pause of the job's. */
	if (!delay_awaits_retaking(delay) ||
	    unused_since_ms > delay->released_at_ms) {
		delay->released = 0;
		delay->unused_since_ms = unused_since_ms;
	}
	delay->released_at_ms = now_ms;
	delay->released += amount;
	delay->level = level;
}

void
delay_observe(struct delay *delay, uint64_t level, uint64_t quiet_ms)
{
	uint64_t now_ms = clock_now_ms();
	if (delay_awaits_retaking(delay) &&
	    level > delay->level + delay->released / RETAKEN_DIVISOR) {
		uint64_t gap_ms = now_ms - delay->unused_since_ms;
		delay->learnt_ms = max_u64(delay->learnt_ms,
					   min_u64(2 * gap_ms, LONGEST_MS));
		delay->released = 0;
		delay->changed_at_ms = now_ms;
	}

	uint64_t pause_ms =
		quiet_ms < delay->seen_quiet_ms ? delay->seen_quiet_ms : 0;
	delay->seen_quiet_ms = quiet_ms;
	if (pause_ms > delay->learnt_ms / USEFUL_PAUSE_DIVISOR &&
	    pause_ms < delay->learnt_ms)
		delay->changed_at_ms = now_ms;
	if (now_ms - delay->changed_at_ms >=
	    (quiet_ms >= HALVE_QUIET_MS ? HALVE_QUIET_MS : HALVE_BUSY_MS)) {
		delay->learnt_ms /= 2;
		delay->changed_at_ms = now_ms;
	}
}
