/*
 * streams.h: the job's streams. They are listed only for a driver that cannot
 * mark a whole context, where each must be asked. Every function is
 * thread-safe.
 */
#pragma once

#include "driver/driver.h"

/* False without host memory. */
bool streams_add(CUcontext context, CUstream handle);

/* Call before the driver destroys it. */
void streams_remove(CUstream handle);
void streams_forget_context(CUcontext context);

/*
 * Whether a context's listed streams and its legacy stream have no work. The
 * caller holds capture_exclude().
 */
bool streams_are_idle(CUcontext context);
