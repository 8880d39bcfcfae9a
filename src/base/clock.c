#include "base/clock.h"

#include <time.h>

uint64_t
clock_now_us(void)
{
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
	struct timespec duration = {(time_t)(duration_us / 1000000),
				    (long)(duration_us % 1000000) * 1000};
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	nanosleep(&duration, NULL);
	pthread_setcancelstate(state, NULL);
}

bool
clock_lock_within(pthread_mutex_t *lock, uint64_t limit_ms)
{
	if (pthread_mutex_trylock(lock) == 0)
		return true;
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	uint64_t ns = (uint64_t)deadline.tv_nsec + limit_ms * 1000000;
	deadline.tv_sec += (time_t)(ns / 1000000000);
	deadline.tv_nsec = (long)(ns % 1000000000);
	return pthread_mutex_timedlock(lock, &deadline) == 0;
}
