/* queue.c: the order in which queued work runs. */
#include <stdlib.h>

#include "alias.h"
#include "stream.h"

#define QUEUE_DEPTH 4096

static bool
is_reached(struct point point)
{
	return point.stream->completed >= point.count;
}

static void
append(struct stream *stream, const struct work *work)
{
	struct work *copy = must_realloc(NULL, 1, sizeof(*copy));
	*copy = *work;
	copy->next = NULL;
	copy->queued_id = unique_id();
	if (copy->kind == WORK_KERNEL)
		copy->launch->references++;
	if (stream->last) {
		stream->last->next = copy;
	} else {
		stream->first = copy;
		stream->references++;
		list_add(&stream->context->busy_streams, &stream->busy_link);
	}
	stream->last = copy;
	stream->queued++;
	if (work->is_signal || stream->pace == SIMGPU_BACKGROUND)
		background_add(stream);
}

void
queue_add_wait(struct stream *stream, struct point awaited)
{
	if (awaited.stream == stream || is_reached(awaited))
		return;
	awaited.stream->references++;
	append(stream, &(struct work){.kind = WORK_WAIT, .awaited = awaited});
}

static void
follow(struct stream *stream, struct stream *leader, uint64_t *followed)
{
	if (*followed < leader->queued) {
		*followed = leader->queued;
		queue_add_wait(stream, (struct point){leader, leader->queued});
	}
}

void
queue_order(struct stream *stream)
{
	struct context *context = stream->context;
	if (context->gate)
		follow(stream, context->gate, &stream->gate_awaited[0]);
	if (stream->scope != context && stream->scope->gate)
		follow(stream, stream->scope->gate, &stream->gate_awaited[1]);
	if (!stream_is_legacy(stream)) {
		if (stream_is_blocking(stream))
			follow(stream, stream->scope->legacy_stream,
			       &stream->legacy_awaited);
		return;
	}
	LIST_FOR_EACH (link, &context->busy_streams) {
		struct stream *other =
			CONTAINER(link, struct stream, busy_link);
		if (other != stream && other->scope == stream->scope &&
		    stream_is_blocking(other))
			follow(stream, other, &other->awaited_by_legacy);
	}
}

void
queue_add(struct stream *stream, const struct work *work)
{
	queue_order(stream);
	append(stream, work);
}

static void
call_host_function(struct stream *stream, const struct work *work)
{
	stream->in_host_function = true;
	caller.in_host_function = true;
	driver_unlock();
	work->function(work->argument);
	driver_lock();
	caller.in_host_function = false;
	stream->in_host_function = false;
	driver_wake();
}

/* False if the work waits for something outside the queues. */
static bool
run_first(struct stream *stream)
{
	struct work *work = stream->first;
	bool healthy = stream->context->fault == CUDA_SUCCESS;
	switch (work->kind) {
	case WORK_KERNEL:
		if (healthy &&
		    !launch_run(work->launch, stream->context, work->queued_id))
			return false;
		launch_release(work->launch);
		break;
	case WORK_TRANSFER:
		work->transfer.queued_id = work->queued_id;
		if (healthy)
			transfer_run(&work->transfer, stream->context);
		free(work->transfer.staged);
		break;
	case WORK_HOST_FUNCTION:
		if (healthy)
			call_host_function(stream, work);
		break;
	case WORK_BOOKKEEPING:
		if (work->is_ready && !work->is_ready(work->argument))
			return false;
		work->function(work->argument);
		break;
	case WORK_WAIT:
		stream_release(work->awaited.stream);
		break;
	}

	stream->first = work->next;
	stream->completed++;
	free(work);
	if (!stream->first) {
		stream->last = NULL;
		list_remove(&stream->busy_link);
		stream_release(stream);
	}
	return true;
}

/* Work awaits only what was queued before it, so this cannot loop. */
static struct stream *
next_to_run(struct stream *stream)
{
	while (stream->first->kind == WORK_WAIT &&
	       !is_reached(stream->first->awaited))
		stream = stream->first->awaited.stream;
	return stream;
}

static bool
may_run(const struct stream *stream, enum run_mode mode)
{
	if (stream->in_host_function)
		return false;
	return stream->pace == SIMGPU_HELD ? mode == RUN_WAITING
					   : stream->pace != SIMGPU_STALLED;
}

bool
queue_run(struct stream *stream, uint64_t count, enum run_mode mode)
{
	stream->references++;
	while (stream->first && stream->completed < count) {
		struct stream *next = next_to_run(stream);
		bool is_allowed =
			may_run(next, mode) || watch_stream(next, mode);
		if (is_allowed && run_first(next))
			continue;
		/* What it waits for may be queued on any lazy stream. */
		if (is_allowed)
			background_add_all();
		if (mode != RUN_WAITING)
			break;
		if (is_allowed)
			driver_sleep_briefly();
		else
			driver_sleep();
	}
	if (mode == RUN_WAITING)
		alias_note_wait();
	bool reached = stream->completed >= count;
	stream_release(stream);
	return reached;
}

void
queue_relieve(struct stream *stream)
{
	if (stream->queued - stream->completed > QUEUE_DEPTH)
		queue_run(stream, stream->queued - QUEUE_DEPTH, RUN_QUERYING);
}

void
fence_add_point(struct fence *fence, struct point point)
{
	if (is_reached(point))
		return;
	fence->points =
		must_realloc(fence->points, fence->count + 1, sizeof(point));
	fence->points[fence->count++] = point;
	point.stream->references++;
}

void
fence_add_stream(struct fence *fence, struct stream *stream)
{
	fence_add_point(fence, (struct point){stream, stream->queued});
}

void
fence_add_context(struct fence *fence, struct context *context)
{
	LIST_FOR_EACH (link, &context->owner->busy_streams) {
		struct stream *stream =
			CONTAINER(link, struct stream, busy_link);
		if (stream_is_in(stream, context))
			fence_add_stream(fence, stream);
	}
}

void
fence_copy(struct fence *to, const struct fence *from)
{
	for (size_t i = 0; i < from->count; i++)
		fence_add_point(to, from->points[i]);
}

bool
fence_run(const struct fence *fence, enum run_mode mode)
{
	bool reached = true;
	for (size_t i = 0; i < fence->count; i++)
		reached &= queue_run(fence->points[i].stream,
				     fence->points[i].count, mode);
	return reached;
}

void
fence_clear(struct fence *fence)
{
	for (size_t i = 0; i < fence->count; i++)
		stream_release(fence->points[i].stream);
	free(fence->points);
	*fence = (struct fence){0};
}
