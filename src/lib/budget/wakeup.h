/*
 * wakeup.h: wakes the background threads of every process that shares a state
 * folder. A wake-up that is missed only means waiting for their next look.
 */
#pragma once

#include <stdint.h>

void wakeup_open(const char *folder);
void wakeup_all(void);

/* For the file thread, when the folder may have been made anew. */
void wakeup_follow(void);

/* Sleeps for that long, or until some process wakes it. */
void wakeup_wait_ms(uint64_t duration_ms);
