/*
 * fence.h: marks queued work, to learn later whether it has finished.
 *
 * Querying, waiting, and marking a whole context can all ruin a stream capture,
 * so callers hold capture_exclude() for those.
 */
#pragma once

#include "driver/driver.h"

/* Starts as {context}. The event is made on first use. */
struct fence {
	CUcontext context;
	CUevent event;
};

/* Whether the driver can mark a whole context: CUDA 12.5 and later. */
bool fence_covers_contexts(void);

/* Marks the work queued so far on a stream; with NULL, in the whole context. */
CUresult fence_mark(struct fence *fence, CUstream stream);

/* Never blocks. An error counts as not passed. */
bool fence_has_passed(const struct fence *fence);

CUresult fence_wait(const struct fence *fence);

/* Only while the context lives; its death takes the event with it. */
void fence_destroy(struct fence *fence);

/*
 * Whether a context finishes its queued work within `limit_us`. A driver that
 * cannot mark a context cannot say, and then the answer is true.
 */
bool fence_poll_context(CUcontext context, uint64_t limit_us);
