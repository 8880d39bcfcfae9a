/*
 * capture.h: the lock between stream captures and our fences and waits.
 *
 * A capture spreads to any stream that waits on one of its events, on any
 * device, so there is one lock for the whole process.
 */
#pragma once

#include "base/gate.h"
#include "driver/context.h"

/* Each capture closes it, from just before it begins. */
extern struct gate capture_gate;

/*
 * Keeps captures from beginning until capture_allow(). Returns false at once
 * if one is under way; then there is nothing to undo.
 */
static inline bool
capture_exclude(void)
{
	return gate_try_enter(&capture_gate);
}

static inline void
capture_allow(void)
{
	assert(capture_gate.inside_count > 0);
	capture_gate.inside_count--;
}

static inline bool
capture_is_under_way(void)
{
	return capture_gate.closer_count > 0;
}

/*
 * It rises when a capture begins or ends, and when a graph is instantiated. A
 * graph may name any memory that was live while it rose.
 */
extern _Atomic uint64_t capture_graph_count;

static inline bool
capture_has_happened(void)
{
	return capture_graph_count > 0;
}

bool capture_driver_includes(CUstream stream);

/* Whether work given to this stream now becomes graph nodes. */
static inline bool
capture_includes(CUstream stream)
{
	return capture_is_under_way() && capture_driver_includes(stream);
}

/* Whether the driver would refuse cuMemAlloc on this thread now. */
bool capture_forbids_allocation(void);

struct capture;

/*
 * Call before the driver begins a capture. This waits for those who exclude
 * captures, and returns NULL without host memory.
 */
struct capture *capture_announce(const struct stream_ref *stream,
				 CUstreamCaptureMode mode);

/* Call with the driver's answer. */
void capture_confirm(struct capture *capture, bool has_begun);

/*
 * Call before the driver ends or destroys a stream's capture, since the stream
 * may begin another at once. Gives NULL if none began there. Follow it with
 * capture_confirm(), saying whether the capture goes on.
 */
struct capture *capture_detach(const struct stream_ref *stream);

void capture_forget_context(CUcontext context);
