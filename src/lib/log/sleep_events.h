/*
 * sleep_events.h: counts and logs sleeps and wakes. Each function takes one
 * caller at a time, who holds no lock after the background's.
 */
#pragma once

#include "stats/sleep.h"

void log_sleep(const struct sleep_report *report);
void log_wake(const struct wake_report *report);
