/* sampler.h: reads and empties the frameworks' caches. */
#pragma once

#include "stats/frameworks.h"

/* Whether a framework's cache may be emptied, as far as is known. */
bool sampler_can_empty(struct framework_records *records,
		       enum framework framework);

/* The rest need the GIL. */

/* If so, this thread neither reads it, unless thoroughly, nor empties it. */
bool sampler_could_deadlock(enum framework framework);

/*
 * Reads a framework, and returns what emptying its cache could give back. The
 * index needs a scan of every block, which is kept rare unless `is_thorough`.
 */
uint64_t sampler_read(struct framework_records *records,
		      enum framework framework, bool is_thorough);

/* Returns what was given back. */
uint64_t sampler_empty(struct framework_records *records,
		       enum framework framework);

/* Whether the device has finished the frameworks' queued work. */
bool sampler_device_is_idle(struct framework_records *records);
