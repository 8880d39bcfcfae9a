/* sampler.h: reads and empties the frameworks' caches, through Python. */
#pragma once

#include "stats/frameworks.h"

bool sampler_has_empty_call(enum framework framework);

/* Whether the device is known to have finished the frameworks' queued work. */
bool sampler_device_is_idle(struct framework_records *records);

/* These need the GIL. */
void sampler_read(struct framework_records *records, enum framework framework);
void sampler_empty(struct framework_records *records, enum framework framework);
