/* stream.c: the life of streams, and the calls that name one. */
#include "stream.h"

#include <pthread.h>
#include <stdlib.h>

#include "capture.h"
#include "handles.h"
#include "pool.h"
#include "settings.h"

#define GREATEST_PRIORITY (-5)

static pthread_key_t thread_exit_key;

void
stream_release(struct stream *stream)
{
	if (--stream->references == 0)
		free(stream);
}

static void
destroy(struct possession *possession)
{
	struct stream *stream =
		CONTAINER(possession, struct stream, possession);
	capture_forget_stream(stream);
	handle_close(stream->handle);
	list_remove(&stream->thread_link);
	list_remove(&possession->link);
	/* Nobody can change its pace any more, so it must not stall for ever.
	 */
	if (stream->pace == SIMGPU_STALLED) {
		stream->pace = SIMGPU_HELD;
		driver_wake();
	}
	stream_release(stream);
}

struct stream *
stream_new(struct context *scope, unsigned flags)
{
	struct stream *stream = must_calloc(1, sizeof(*stream));
	stream->id = unique_id();
	stream->context = scope->owner;
	stream->scope = scope;
	stream->references = 1;
	stream->flags = flags;
	stream->pace = settings.in_background ? SIMGPU_BACKGROUND : SIMGPU_LAZY;
	stream->handle = handle_open(HANDLE_STREAM, stream, scope);
	context_possess(scope->owner, &stream->possession, destroy);
	return stream;
}

void
stream_set_priority(struct stream *stream, int priority)
{
	if (priority < 0)
		stream->priority = priority < GREATEST_PRIORITY
					   ? GREATEST_PRIORITY
					   : priority;
}

static struct stream *
find_thread_stream(const struct context *context)
{
	LIST_FOR_EACH (link, &context->thread_streams) {
		struct stream *stream =
			CONTAINER(link, struct stream, thread_link);
		if (stream->thread == caller.id)
			return stream;
	}
	return NULL;
}

static void
end_thread_streams(void *unused)
{
	(void)unused;
	if (!driver_is_ready())
		return;
	driver_lock();
	LIST_FOR_EACH (link, &contexts) {
		struct stream *stream = find_thread_stream(
			CONTAINER(link, struct context, link));
		if (stream)
			destroy(&stream->possession);
	}
	driver_unlock();
}

static struct stream *
thread_stream(struct context *context)
{
	static bool have_key;
	struct stream *stream = find_thread_stream(context);
	if (stream)
		return stream;

	stream = stream_new(context, CU_STREAM_DEFAULT);
	stream->thread = caller.id;
	list_add(&context->thread_streams, &stream->thread_link);
	if (!have_key)
		have_key = pthread_key_create(&thread_exit_key,
					      end_thread_streams) == 0;
	if (have_key)
		pthread_setspecific(thread_exit_key, &caller);
	return stream;
}

static bool
is_special(CUstream handle)
{
	return !handle || handle == CU_STREAM_LEGACY ||
	       handle == CU_STREAM_PER_THREAD;
}

static bool
is_per_thread(CUstream handle)
{
	return handle ? handle == CU_STREAM_PER_THREAD
		      : caller.per_thread_default;
}

/* A green context has no per-thread stream. Needs no lock. */
static CUresult
find_scope(CUstream handle, struct context **found)
{
	if (is_special(handle)) {
		TRY(context_find_scope(NULL, found));
		return (*found)->green_handle && is_per_thread(handle)
			       ? CUDA_ERROR_INVALID_HANDLE
			       : CUDA_SUCCESS;
	}
	*found = handle_owner(HANDLE_STREAM, handle);
	if (!*found)
		return CUDA_ERROR_INVALID_HANDLE;
	return (*found)->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult
stream_find(CUstream handle, struct stream **found)
{
	struct context *scope;
	TRY(find_scope(handle, &scope));
	if (!is_special(handle))
		*found = handle_object(HANDLE_STREAM, handle);
	else if (is_per_thread(handle))
		*found = thread_stream(scope);
	else
		*found = scope->legacy_stream;
	return CUDA_SUCCESS;
}

CUresult
stream_find_usable(CUstream handle, struct stream **found)
{
	TRY(stream_find(handle, found));
	TRY((*found)->context->fault);
	return capture_check_stream(*found);
}

bool
stream_is_in(const struct stream *stream, const struct context *context)
{
	return stream->context == context || stream->scope == context;
}

bool
stream_is_legacy(const struct stream *stream)
{
	return stream == stream->scope->legacy_stream;
}

bool
stream_is_blocking(const struct stream *stream)
{
	return !(stream->flags & CU_STREAM_NON_BLOCKING);
}

void
stream_submit(struct stream *stream, const struct work *work)
{
	if (stream->capture) {
		capture_add(stream, &(struct step){.work = *work});
		return;
	}
	queue_add(stream, work);
	queue_relieve(stream);
}

CUresult
stream_create_with_priority(CUstream *handle, unsigned flags, int priority)
{
	if (!handle || flags & ~(unsigned)CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	struct context *scope;
	TRY(context_find_scope(NULL, &scope));
	struct stream *stream = stream_new(scope, flags);
	stream_set_priority(stream, priority);
	*handle = stream->handle;
	return CUDA_SUCCESS;
}

CUresult
stream_create(CUstream *handle, unsigned flags)
{
	return stream_create_with_priority(handle, flags, 0);
}

CUresult
stream_priority_range(int *least, int *greatest)
{
	if (least)
		*least = 0;
	if (greatest)
		*greatest = GREATEST_PRIORITY;
	return CUDA_SUCCESS;
}

CUresult
stream_destroy(CUstream handle)
{
	struct stream *stream;
	if (is_special(handle))
		return CUDA_ERROR_INVALID_HANDLE;
	TRY(stream_find(handle, &stream));
	destroy(&stream->possession);
	return CUDA_SUCCESS;
}

static CUresult
finish(CUstream handle, enum run_mode mode)
{
	struct stream *stream;
	TRY(stream_find_usable(handle, &stream));
	if (stream->capture)
		return capture_invalidate(
			stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

	struct context *context = stream->context;
	if (stream_is_legacy(stream))
		queue_order(stream);
	bool reached = queue_run(stream, stream->queued, mode);
	TRY(context->fault);
	return reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult
stream_query(CUstream handle)
{
	return finish(handle, RUN_QUERYING);
}

CUresult
stream_synchronize(CUstream handle)
{
	TRY(finish(handle, RUN_WAITING));
	pools_release_excess();
	return CUDA_SUCCESS;
}

static bool
is_from_green_call(CUstream handle)
{
	driver_lock();
	const struct stream *stream = handle_object(HANDLE_STREAM, handle);
	bool is_so = stream && stream->is_from_green_call;
	driver_unlock();
	return is_so;
}

CUresult
stream_get_context(CUstream handle, CUcontext *answer)
{
	struct context *scope;
	if (!answer)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(find_scope(handle, &scope));
	/* CUDA 12's header says so, and CUDA 13's gives the green context. */
	if (scope->green_handle && settings.driver_version < 13000 &&
	    is_from_green_call(handle))
		return CUDA_ERROR_NOT_SUPPORTED;
	*answer = scope->handle;
	return CUDA_SUCCESS;
}

CUresult
stream_get_context_v2(CUstream handle, CUcontext *answer,
		      struct CUgreenCtx_st **green)
{
	struct context *scope;
	if (!answer)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(find_scope(handle, &scope));
	*answer = scope->owner->handle;
	if (green)
		*green = scope->green_handle;
	return CUDA_SUCCESS;
}

CUresult
stream_get_green(CUstream handle, struct CUgreenCtx_st **green)
{
	CUcontext owner;
	return green ? stream_get_context_v2(handle, &owner, green)
		     : CUDA_ERROR_INVALID_VALUE;
}

static CUresult
find_for_query(CUstream handle, const void *answer, struct stream **found)
{
	return answer ? stream_find(handle, found) : CUDA_ERROR_INVALID_VALUE;
}

CUresult
stream_get_device(CUstream handle, CUdevice *device)
{
	struct stream *stream;
	TRY(find_for_query(handle, device, &stream));
	*device = stream->context->device;
	return CUDA_SUCCESS;
}

CUresult
stream_get_id(CUstream handle, unsigned long long *id)
{
	struct stream *stream;
	TRY(find_for_query(handle, id, &stream));
	*id = stream->id;
	return CUDA_SUCCESS;
}

CUresult
stream_get_flags(CUstream handle, unsigned *flags)
{
	struct stream *stream;
	TRY(find_for_query(handle, flags, &stream));
	*flags = stream->flags;
	return CUDA_SUCCESS;
}

CUresult
stream_get_priority(CUstream handle, int *priority)
{
	struct stream *stream;
	TRY(find_for_query(handle, priority, &stream));
	*priority = stream->priority;
	return CUDA_SUCCESS;
}
