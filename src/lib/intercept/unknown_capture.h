/*
 * unknown_capture.h: hooks for capture calls that are newer than we are. A
 * fence of ours would ruin a capture that we did not see begin.
 */
#pragma once

#include <stdbool.h>

/* Whether a name is that of a call which may begin or end a capture. */
bool unknown_capture_is_named(const char *name);

/* What to give the job for the driver's function of such a name. */
void *unknown_capture_wrap(void *real, bool is_per_thread);
