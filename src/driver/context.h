/* context.h: which context and device a call is for, and calling into one. */
#pragma once

#include "driver/driver.h"

/* Where a call takes place. */
struct place {
	CUcontext context;
	int device;
	/* NULL for a call that is not stream-ordered. */
	CUstream stream;
	/* Tells per-thread streams apart, whose handles are equal. Else 0. */
	uint64_t thread_id;
};

/* These fail as the driver does when there is no usable context. */
CUresult place_of_thread(struct place *place);
CUresult place_of_stream(CUstream stream, struct place *place);
CUresult place_of_context(CUcontext context, struct place *place);

/* Call when a context or a stream dies: its handle may come to mean another. */
void place_forget_handles(void);

/*
 * Brackets driver calls that are ours, not the job's. They run in the given
 * context, and in relaxed mode, where they cannot ruin a stream capture just
 * by being made.
 */
struct visit {
	CUstreamCaptureMode mode;
	bool is_relaxed;
	bool is_pushed;
};

/* With a NULL context the current one stays. On failure, do not end it. */
CUresult visit_begin(struct visit *visit, CUcontext context);
void visit_end(struct visit *visit);

/* The card's free memory, as the driver reports it. */
CUresult context_card_free(CUcontext context, uint64_t *free_bytes);

/* Waits for all of a context's work. The caller has excluded captures. */
CUresult context_wait(CUcontext context);
