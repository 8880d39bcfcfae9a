/* clock.h: monotonic time, sleeps, and locks with a deadline. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

uint64_t clock_now_us(void);
uint64_t clock_now_ms(void);

/* Unlike nanosleep(), this is no cancellation point. */
void clock_sleep_us(uint64_t duration_us);

/* For exit paths, where the holder may never run again. */
bool clock_lock_within(pthread_mutex_t *lock, uint64_t limit_ms);
