#include "base/clock.h"

#include <pthread.h>
#include <time.h>

#include "base/units.h"

#define SHORTEST_SLEEP_US 20
#define LONGEST_SLEEP_US 10000

uint64_t *clock_injected_us;

uint64_t
clock_read_us(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t
clock_now_us(void)
{
	return clock_injected_us ? *clock_injected_us
				 : clock_read_us(CLOCK_MONOTONIC);
}

uint64_t
clock_now_ms(void)
{
	return clock_now_us() / 1000;
}

void
clock_sleep_us(uint64_t duration_us)
{
	if (clock_injected_us) {
		*clock_injected_us += duration_us;
		return;
	}
	struct timespec duration = {(time_t)(duration_us / 1000000),
				    (long)(duration_us % 1000000) * 1000};
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	nanosleep(&duration, NULL);
	pthread_setcancelstate(state, NULL);
}

bool
backoff_sleep(struct backoff *backoff)
{
	uint64_t now_us = clock_now_us();
	if (backoff->sleep_count++ == 0)
		backoff->began_us = now_us;
	uint64_t waited_us = now_us - backoff->began_us;
	uint64_t left_us =
		backoff->limit_ms == UINT64_MAX
			? UINT64_MAX
			: sub_saturating(backoff->limit_ms * 1000, waited_us);
	if (left_us > 0)
		clock_sleep_us(min_u64(SHORTEST_SLEEP_US + waited_us / 4,
				       min_u64(left_us, LONGEST_SLEEP_US)));
	return left_us > 0;
}
