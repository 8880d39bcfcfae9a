/* context.h: which context and device a call is for, and calling into one. */
#pragma once

#include <stdatomic.h>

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
CUresult place_of_context(CUcontext context, struct place *place);
CUresult place_of_unknown_stream(CUstream stream, struct place *place);

/* The last answer on this thread, good until some handle dies. */
struct place_memory {
	CUcontext context;
	int device;
	uint64_t deaths;
	CUstream stream; /* A stream of that context, or NULL. */
	uint64_t thread_id;
};

extern _Thread_local struct place_memory place_known
	__attribute__((tls_model("initial-exec")));
extern atomic_uint_fast64_t place_handle_deaths;

static inline CUresult
place_of_stream(CUstream stream, struct place *place)
{
	if (!stream || stream != place_known.stream ||
	    place_known.deaths != place_handle_deaths)
		return place_of_unknown_stream(stream, place);
	*place = (struct place){place_known.context, place_known.device, stream,
				0};
	return CUDA_SUCCESS;
}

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
