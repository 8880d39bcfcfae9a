/* sleep_events.h: logs sleeps and wakes. Hold no lock after the background's.
 */
#pragma once

#include "stats/sleep.h"

void log_sleep(const struct sleep_report *report);
void log_wake(const struct wake_report *report);
