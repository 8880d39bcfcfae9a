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

/* What was learnt is halved after so long without traffic, or in any case. */
#define HALVE_QUIET_MS 60000
#define HALVE_BUSY_MS 600000

uint64_t
delay_idle_ms(const struct delay *delay)
{
	if (settings.reclaim_ms != RECLAIM_UNSET)
		return settings.reclaim_ms < 0 ? DELAY_NEVER
					       : (uint64_t)settings.reclaim_ms;
	return settings.idle_ms < 0 ? DELAY_NEVER
				    : max_u64(IDLE_MS, delay->learnt_ms);
}

uint64_t
delay_short_ms(const struct delay *delay)
{
	uint64_t idle_ms = delay_idle_ms(delay);
	if (idle_ms == DELAY_NEVER || settings.idle_ms < 0)
		return idle_ms;
	return min_u64(idle_ms,
		       max_u64((uint64_t)settings.idle_ms, delay->learnt_ms));
}

uint64_t
delay_age_ms(const struct delay *delay)
{
	return max_u64(AGE_MS, delay_idle_ms(delay));
}

void
delay_note_release(struct delay *delay, uint64_t unused_ms, uint64_t bytes,
		   uint64_t left_bytes)
{
	uint64_t now_ms = clock_now_ms();
	if (now_ms - delay->released_at_ms > RETAKEN_WITHIN_MS)
		delay->released_bytes = 0;
	if (delay->released_bytes == 0)
		delay->unused_since_ms = sub_saturating(now_ms, unused_ms);
	delay->released_at_ms = now_ms;
	delay->released_bytes += bytes;
	delay->left_bytes = left_bytes;
}

void
delay_observe(struct delay *delay, uint64_t held_bytes, uint64_t quiet_ms)
{
	uint64_t now_ms = clock_now_ms();
	if (settings.reclaim_ms == RECLAIM_UNSET && delay->released_bytes > 0 &&
	    now_ms - delay->released_at_ms <= RETAKEN_WITHIN_MS &&
	    held_bytes > delay->left_bytes +
				 delay->released_bytes / RETAKEN_DIVISOR) {
		uint64_t gap_ms = now_ms - delay->unused_since_ms;
		delay->learnt_ms = max_u64(delay->learnt_ms,
					   min_u64(2 * gap_ms, LONGEST_MS));
		delay->released_bytes = 0;
		delay->changed_at_ms = now_ms;
	}
	if (now_ms - delay->changed_at_ms >=
	    (quiet_ms >= HALVE_QUIET_MS ? HALVE_QUIET_MS : HALVE_BUSY_MS)) {
		delay->learnt_ms /= 2;
		delay->changed_at_ms = now_ms;
	}
}
