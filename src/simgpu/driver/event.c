/* event.c: events, which name the work that was queued when recorded. */
#include <stdlib.h>
#include <time.h>

#include "capture.h"
#include "handles.h"
#include "pool.h"
#include "shared_event.h"

struct event {
	CUevent handle;
	struct context *context;
	struct possession possession;
	unsigned flags;
	uint64_t recorded_ns; /* 0 until it is first recorded. */
	struct fence fence;
	struct shared_event *shared; /* If it is for other processes too. */
	bool is_opened;              /* Another process made it. */

	/* If it was last recorded in a capture. */
	uint64_t capture_id;
	struct frontier frontier;
};

static void
forget_record(struct event *event)
{
	fence_clear(&event->fence);
	frontier_clear(&event->frontier);
	event->capture_id = 0;
}

static void
begin_record(struct event *event)
{
	forget_record(event);
	event->recorded_ns = 1;
	if (!(event->flags & CU_EVENT_DISABLE_TIMING)) {
		struct timespec now;
		clock_gettime(CLOCK_MONOTONIC, &now);
		event->recorded_ns += (uint64_t)now.tv_sec * 1000000000 +
				      (uint64_t)now.tv_nsec;
	}
}

static void
destroy(struct possession *possession)
{
	struct event *event = CONTAINER(possession, struct event, possession);
	forget_record(event);
	if (event->shared && !event->is_opened)
		shared_event_release(event->shared);
	handle_close(event->handle);
	list_remove(&possession->link);
	live_objects.events--;
	free(event);
}

static CUresult
find(CUevent handle, struct event **found)
{
	*found = handle_object(HANDLE_EVENT, handle);
	return *found ? (*found)->context->fault : CUDA_ERROR_INVALID_HANDLE;
}

static struct event *
new_event(unsigned flags, struct shared_event *shared)
{
	struct event *event = must_calloc(1, sizeof(*event));
	event->context = context_current();
	event->flags = flags;
	event->shared = shared;
	event->handle = handle_open(HANDLE_EVENT, event, NULL);
	context_possess(event->context, &event->possession, destroy);
	live_objects.events++;
	return event;
}

CUresult
event_create(CUevent *handle, unsigned flags)
{
	unsigned known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING |
			 CU_EVENT_INTERPROCESS;
	struct shared_event *shared = NULL;
	if (!handle || flags & ~known)
		return CUDA_ERROR_INVALID_VALUE;
	if (flags & CU_EVENT_INTERPROCESS) {
		if (!(flags & CU_EVENT_DISABLE_TIMING))
			return CUDA_ERROR_INVALID_VALUE;
		TRY(shared_event_new(&shared));
	}
	*handle = new_event(flags, shared)->handle;
	return CUDA_SUCCESS;
}

CUresult
event_export(CUipcEventHandle *answer, CUevent handle)
{
	struct event *event;
	TRY(find(handle, &event));
	if (!answer)
		return CUDA_ERROR_INVALID_VALUE;
	if (!event->shared || event->is_opened)
		return CUDA_ERROR_INVALID_HANDLE;
	shared_event_export(event->shared, answer);
	return CUDA_SUCCESS;
}

CUresult
event_open(CUevent *handle, CUipcEventHandle exported)
{
	struct shared_event *shared;
	if (!handle)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(shared_event_open(&exported, &shared));
	struct event *event = new_event(
		CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING, shared);
	event->is_opened = true;
	*handle = event->handle;
	return CUDA_SUCCESS;
}

CUresult
event_destroy(CUevent handle)
{
	struct event *event = handle_object(HANDLE_EVENT, handle);
	if (!event)
		return CUDA_ERROR_INVALID_HANDLE;
	destroy(&event->possession);
	return CUDA_SUCCESS;
}

CUresult
event_record(CUevent handle, CUstream stream_handle)
{
	struct event *event;
	struct stream *stream;
	TRY(find(handle, &event));
	TRY(stream_find_usable(stream_handle, &stream));
	if (event->context != stream->context)
		return CUDA_ERROR_INVALID_HANDLE;

	begin_record(event);
	if (stream->capture) {
		event->capture_id = stream->capture->id;
		frontier_merge(&event->frontier, &stream->frontier);
	} else {
		queue_order(stream);
		if (event->shared)
			shared_event_record(event->shared, stream);
		fence_add_stream(&event->fence, stream);
	}
	return CUDA_SUCCESS;
}

CUresult
event_record_with_flags(CUevent handle, CUstream stream, unsigned flags)
{
	return flags ? CUDA_ERROR_NOT_SUPPORTED : event_record(handle, stream);
}

CUresult
event_record_context(CUcontext context_handle, CUevent handle)
{
	struct context *context;
	struct event *event;
	TRY(context_find_scope(context_handle, &context));
	TRY(context->owner->fault);
	TRY(find(handle, &event));
	if (event->context != context->owner)
		return CUDA_ERROR_INVALID_HANDLE;
	if (event->shared)
		return CUDA_ERROR_NOT_SUPPORTED;
	TRY(capture_check_context(context));
	begin_record(event);
	fence_add_context(&event->fence, context);
	return CUDA_SUCCESS;
}

static void
queue_waits_for(struct stream *stream, const struct event *event)
{
	for (size_t i = 0; i < event->fence.count; i++)
		queue_add_wait(stream, event->fence.points[i]);
	if (event->shared)
		shared_event_order(event->shared, stream);
	queue_relieve(stream);
}

CUresult
event_order_context(CUcontext context_handle, CUevent handle)
{
	struct context *context;
	struct event *event;
	TRY(context_find_scope(context_handle, &context));
	TRY(context->owner->fault);
	TRY(find(handle, &event));
	TRY(capture_check_context(context));
	if (event->capture_id)
		return capture_invalidate(
			capture_with_id(event->capture_id),
			CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	if (!context->gate)
		context->gate = stream_new(context, CU_STREAM_NON_BLOCKING);
	queue_waits_for(context->gate, event);
	return CUDA_SUCCESS;
}

CUresult
event_order_stream(CUstream stream_handle, CUevent handle, unsigned flags)
{
	struct event *event;
	struct stream *stream;
	TRY(find(handle, &event));
	TRY(stream_find_usable(stream_handle, &stream));
	if (flags)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (event->capture_id)
		return capture_join(stream, event->capture_id,
				    &event->frontier);
	if (stream->capture && (event->recorded_ns || event->shared))
		return capture_invalidate(stream->capture,
					  CUDA_ERROR_STREAM_CAPTURE_ISOLATION);

	queue_waits_for(stream, event);
	return CUDA_SUCCESS;
}

static CUresult
finish(CUevent handle, enum run_mode mode)
{
	struct event *event;
	TRY(find(handle, &event));
	if (event->capture_id)
		return capture_invalidate(capture_with_id(event->capture_id),
					  CUDA_ERROR_CAPTURED_EVENT);

	/* Another thread may record or destroy the event during the run. */
	struct context *context = event->context;
	struct shared_point point = shared_event_latest(event->shared);
	struct fence fence = {0};
	fence_copy(&fence, &event->fence);
	bool reached = fence_run(&fence, mode) && shared_point_run(point, mode);
	fence_clear(&fence);
	TRY(context->fault);
	return reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult
event_query(CUevent handle)
{
	return finish(handle, RUN_QUERYING);
}

CUresult
event_synchronize(CUevent handle)
{
	TRY(finish(handle, RUN_WAITING));
	pools_release_excess();
	return CUDA_SUCCESS;
}

static CUresult
time_of(CUevent handle, double *ms)
{
	struct event *event;
	TRY(find(handle, &event));
	if (!event->recorded_ns || event->flags & CU_EVENT_DISABLE_TIMING)
		return CUDA_ERROR_INVALID_HANDLE;
	*ms = (double)event->recorded_ns / 1e6;
	return finish(handle, RUN_QUERYING);
}

/* Work takes no time, so this is the host's time between the two records. */
CUresult
event_elapsed(float *ms, CUevent start, CUevent end)
{
	double start_ms;
	double end_ms;
	if (!ms)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(time_of(start, &start_ms));
	TRY(time_of(end, &end_ms));
	*ms = (float)(end_ms - start_ms);
	return CUDA_SUCCESS;
}
