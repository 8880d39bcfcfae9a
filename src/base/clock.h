/* clock.h: monotonic time and sleeps. All policy reads the time from here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* For tests: if set, this is the time, and a sleep only adds to it. */
extern uint64_t *clock_injected_us;

uint64_t clock_now_us(void);
uint64_t clock_now_ms(void);

/* One of the kernel's clocks. A test's time does not apply to it. */
uint64_t clock_read_us(clockid_t clock);

/* Unlike nanosleep(), this is no cancellation point. */
void clock_sleep_us(uint64_t duration_us);

/* Paces a wait for something that gives no signal. Set only the limit. */
struct backoff {
	uint64_t limit_ms; /* UINT64_MAX is no limit. */
	uint64_t began_us;
	uint64_t sleep_count;
};

/* Sleeps longer each time. False, with no sleep, once the limit has passed. */
bool backoff_sleep(struct backoff *backoff);
