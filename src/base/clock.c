#include "base/clock.h"

#include <pthread.h>
#include <time.h>

uint64_t *clock_injected_us;

uint64_t
clock_now_us(void)
{
	if (clock_injected_us)
		return *clock_injected_us;
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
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
