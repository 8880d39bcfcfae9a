/*
 * fence.h: marks queued work, to learn later whether it has finished.
 *
 * Marking can ruin a stream capture, so callers hold capture_exclude() for it,
 * unless they know that the stream is in none. A fence that is set may be
 * queried and waited for at any time.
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
 * cannot mark a context is asked stream by stream, which misses the threads'
 * own streams. During a capture the answer is false.
 */
bool fence_poll_context(CUcontext context, uint64_t limit_us);

/* The answer of a wait that a stream capture has ruled out. */
#define FENCE_IN_CAPTURE ((CUresult)(CUDA_ERROR_UNKNOWN + 2))

/*
 * Waits for the work queued so far on a stream; with NULL, in the whole
 * context. A capture may begin meanwhile, unless the driver cannot mark that.
 */
CUresult fence_finish(CUcontext context, CUstream stream);
