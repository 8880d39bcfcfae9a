/* context.h: which context and device a call is for, and calling into one. */
#pragma once

#include <stdatomic.h>

#include "driver/driver.h"

/* The context, device and stream that a call is for. */
struct stream_ref {
	/*
	 * A green context is replaced by its primary, except for its default
	 * streams, which have no other name. green_owner() replaces that too.
	 */
	CUcontext context;
	int device;
	/* NULL for a call that is not stream-ordered. */
	CUstream handle;
	/* Tells per-thread streams apart, whose handles are equal. Else 0. */
	uint64_t thread_id;
};

static inline bool
stream_ref_equals(const struct stream_ref *a, const struct stream_ref *b)
{
	return a->handle == b->handle && a->context == b->context &&
	       a->thread_id == b->thread_id;
}

/* These fail as the driver does when there is no usable context. */
CUresult stream_ref_of_thread(struct stream_ref *ref);
CUresult stream_ref_of_context(CUcontext context, struct stream_ref *ref);
CUresult stream_ref_of_unknown_stream(CUstream stream, struct stream_ref *ref);

/* The last answer on this thread, good until some handle dies. */
struct stream_ref_cache {
	CUcontext named;   /* As the job or the driver gave it. */
	CUcontext context; /* Its owner. */
	int device;
	uint64_t generation;
	CUstream handle; /* A stream of that context, or NULL. */
	uint64_t thread_id;
};

extern _Thread_local struct stream_ref_cache stream_ref_cache
	__attribute__((tls_model("initial-exec")));
extern atomic_uint_fast64_t stream_ref_generation;

static inline CUresult
stream_ref_of_stream(CUstream stream, struct stream_ref *ref)
{
	if (!stream || stream != stream_ref_cache.handle ||
	    stream_ref_cache.generation != stream_ref_generation)
		return stream_ref_of_unknown_stream(stream, ref);
	*ref = (struct stream_ref){stream_ref_cache.context,
				   stream_ref_cache.device, stream, 0};
	return CUDA_SUCCESS;
}

/* Call when a context or a stream dies: its handle may come to mean another. */
void stream_ref_invalidate(void);

/*
 * Brackets driver calls that are ours, not the job's. They run in the given
 * context, and in relaxed mode, where they cannot ruin a stream capture just
 * by being made.
 */
struct context_guard {
	CUstreamCaptureMode mode;
	bool is_relaxed;
	bool is_pushed;
};

/* With a NULL context the current one stays. On failure, do not end it. */
CUresult context_enter(struct context_guard *guard, CUcontext context);
void context_leave(struct context_guard *guard);

/* The result of one driver call that is bracketed so. */
#define CONTEXT_CALL(context, call)                                            \
	({                                                                     \
		struct context_guard call_guard;                               \
		CUresult called = context_enter(&call_guard, context);         \
		if (called == CUDA_SUCCESS) {                                  \
			called = (call);                                       \
			context_leave(&call_guard);                            \
		}                                                              \
		called;                                                        \
	})

/* The card's free memory, as the driver reports it. */
CUresult context_card_free(CUcontext context, uint64_t *free_bytes);

/* Waits for all of a context's work. The caller has excluded captures. */
CUresult context_wait(CUcontext context);
