/* clock.h: monotonic time and sleeps. All policy reads the time from here. */
#pragma once

#include <stdint.h>

/* For tests: if set, this is the time, and a sleep only adds to it. */
extern uint64_t *clock_injected_us;

uint64_t clock_now_us(void);
uint64_t clock_now_ms(void);

/* Unlike nanosleep(), this is no cancellation point. */
void clock_sleep_us(uint64_t duration_us);
