/* green.c: the life of green contexts, and the calls that name one. */
#include "device.h"
#include "handles.h"
#include "resource.h"
#include "stream.h"

#define WITH_DEFAULT_STREAM 1 /* Older headers lack it. */

static CUresult
find(struct CUgreenCtx_st *handle, struct context **found)
{
	*found = handle_object(HANDLE_GREEN, handle);
	if (!*found)
		return CUDA_ERROR_INVALID_CONTEXT;
	return (*found)->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

/* Its streams stay with the primary, unusable, as CUDA 13's header says. */
static void
deactivate(struct possession *possession)
{
	CONTAINER(possession, struct context, possession)->id = 0;
	list_remove(&possession->link);
}

CUresult
green_create(struct CUgreenCtx_st **handle,
	     struct CUdevResourceDesc_st *resources, CUdevice device,
	     unsigned flags)
{
	TRY(device_check_query(handle, device));
	const struct descriptor *descriptor =
		handle_object(HANDLE_RESOURCES, resources);
	if (!descriptor || descriptor->device != device ||
	    flags != WITH_DEFAULT_STREAM)
		return CUDA_ERROR_INVALID_VALUE;
	CUcontext primary_handle;
	struct context *primary;
	TRY(primary_retain(&primary_handle, device));
	TRY(context_find(primary_handle, &primary));

	struct context *green = context_new(device, primary);
	green->green_handle = handle_open(HANDLE_GREEN, green, NULL);
	green->multiprocessors = descriptor->multiprocessors;
	green->legacy_stream = stream_new(green, CU_STREAM_DEFAULT);
	green->id = unique_id();
	context_possess(primary, &green->possession, deactivate);
	*handle = green->green_handle;
	return CUDA_SUCCESS;
}

CUresult
green_destroy(struct CUgreenCtx_st *handle)
{
	struct context *green;
	TRY(find(handle, &green));
	context_wait(green);
	TRY(find(handle, &green));
	deactivate(&green->possession);
	return primary_release(green->device);
}

CUresult
green_convert(CUcontext *answer, struct CUgreenCtx_st *handle)
{
	struct context *green;
	TRY(find(handle, &green));
	if (!answer)
		return CUDA_ERROR_INVALID_VALUE;
	*answer = green->handle;
	return CUDA_SUCCESS;
}

CUresult
green_get_resource(struct CUgreenCtx_st *handle,
		   struct CUdevResource_st *answer, unsigned type)
{
	struct context *green;
	TRY(find(handle, &green));
	return resource_of_context(green->handle, answer, type);
}

CUresult
green_get_id(struct CUgreenCtx_st *handle, unsigned long long *id)
{
	struct context *green;
	if (!handle) {
		TRY(context_find_scope(NULL, &green));
		handle = green->green_handle;
	}
	TRY(find(handle, &green));
	return context_get_id(green->handle, id);
}

CUresult
green_record_event(struct CUgreenCtx_st *handle, CUevent event)
{
	struct context *green;
	TRY(find(handle, &green));
	return event_record_context(green->handle, event);
}

CUresult
green_wait_event(struct CUgreenCtx_st *handle, CUevent event)
{
	struct context *green;
	TRY(find(handle, &green));
	return event_order_context(green->handle, event);
}

CUresult
green_create_stream(CUstream *answer, struct CUgreenCtx_st *handle,
		    unsigned flags, int priority)
{
	struct context *green;
	TRY(find(handle, &green));
	if (!answer || flags != CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	struct stream *stream = stream_new(green, flags);
	stream->is_from_green_call = true;
	stream_set_priority(stream, priority);
	*answer = stream->handle;
	return CUDA_SUCCESS;
}
