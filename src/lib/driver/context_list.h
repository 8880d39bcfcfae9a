/* context_list.h: every context of the process, for a fence on them all. */
#pragma once

#include "driver/driver.h"

/* For those of cuCtxCreate. The driver itself tells of the primary ones. */
void context_list_add(CUcontext context);
void context_list_remove(CUcontext context);

/*
 * Whether all the work that is queued in the process finishes by the deadline.
 * It gives up early if `goes_on` says so. No context may end meanwhile.
 */
bool context_list_poll(uint64_t deadline_ms, bool (*goes_on)(void));
