#include "routes/context.h"

#include "device/unpooled.h"
#include "driver/capture.h"
#include "ipc/imports.h"
#include "log/trace.h"
#include "process/lifecycle.h"
#include "routes/malloc.h"

/* Keeps a primary context from reviving before its blocks are forgotten. */
static pthread_mutex_t primary_lock = PTHREAD_MUTEX_INITIALIZER;

static void
trace_dead_block(const struct pool_block *block, void *argument)
{
	const struct device *device = argument;
	if (trace_is_on)
		trace_event(false, device->ordinal, block->serial,
			    block->size_bytes, NULL);
}

static void
forget_context(CUcontext context)
{
	stream_ref_invalidate();
	capture_forget_context(context);
	peers_forget_context(context);
	unpooled_forget_context(context);
	imports_forget_context(context);
	for (struct device *device = device_first(); device;
	     device = device->next)
		pool_forget_context(device->pool, context, trace_dead_block,
				    device);
}

struct retain_call {
	CUcontext *context;
	CUdevice ordinal;
};

static CUresult
run_retain(void *argument)
{
	struct retain_call *call = argument;
	pthread_mutex_lock(&primary_lock);
	CUresult result = driver.primary_retain(call->context, call->ordinal);
	pthread_mutex_unlock(&primary_lock);
	return result;
}

CUresult
lifecycle_retain_primary(CUcontext *context, CUdevice ordinal)
{
	return request_with_room(ordinal, run_retain,
				 &(struct retain_call){context, ordinal});
}

static bool
is_primary_active(CUdevice ordinal, bool if_unknown)
{
	unsigned flags;
	int is_active;
	for (int tries = 0; tries < 3; tries++)
		if (driver.primary_state(ordinal, &flags, &is_active) ==
		    CUDA_SUCCESS)
			return is_active;
	return if_unknown;
}

CUresult
lifecycle_end_primary(CUdevice ordinal, CUresult (*end)(CUdevice),
		      bool is_reset)
{
	background_pause();
	pthread_mutex_lock(&primary_lock);
	CUcontext context = NULL;
	CUresult result = CUDA_SUCCESS;
	if (is_primary_active(ordinal, false)) {
		result = driver.primary_retain(&context, ordinal);
		/* A reference of ours would keep the context alive. */
		for (int i = 0; result == CUDA_SUCCESS && i < 3; i++)
			if (driver.primary_release(ordinal) == CUDA_SUCCESS)
				break;
	}
	if (result == CUDA_SUCCESS)
		result = end(ordinal);
	/* Only the last release ends the context. */
	if (result == CUDA_SUCCESS && context &&
	    (is_reset || !is_primary_active(ordinal, true)))
		forget_context(context);
	pthread_mutex_unlock(&primary_lock);
	background_resume();
	return result;
}

CUresult
lifecycle_destroy_context(CUcontext context)
{
	background_pause();
	CUresult result = driver.context_destroy(context);
	if (result == CUDA_SUCCESS)
		forget_context(context);
	background_resume();
	return result;
}

CUresult
lifecycle_destroy_stream(CUstream stream)
{
	struct stream_ref place;
	if (!stream || stream == CU_STREAM_LEGACY ||
	    stream == CU_STREAM_PER_THREAD ||
	    stream_ref_of_stream(stream, &place) != CUDA_SUCCESS)
		return driver.stream_destroy(stream);

	for (struct device *device = device_first(); device;
	     device = device->next)
		pool_forget_stream(device->pool, &place);
	struct capture *capture = capture_detach(&place);
	stream_ref_invalidate();
	CUresult result = driver.stream_destroy(stream);
	if (capture)
		capture_confirm(capture, result != CUDA_SUCCESS);
	return result;
}

CUresult
lifecycle_enable_peer(CUcontext peer, unsigned flags)
{
	CUresult result = driver.peer_enable(peer, flags);
	if (result != CUDA_SUCCESS &&
	    result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
		return result;

	struct peer added;
	struct device *device;
	CUresult own_result = stream_ref_of_thread(&added.user);
	if (own_result == CUDA_SUCCESS)
		own_result = stream_ref_of_context(peer, &added.owner);
	if (own_result == CUDA_SUCCESS)
		own_result = device_get(added.owner.device, &device);
	if (own_result == CUDA_SUCCESS)
		own_result = peers_add(&added);
	if (own_result == CUDA_SUCCESS)
		own_result = pool_grant_access(device->pool, added.user.device);
	if (own_result == CUDA_SUCCESS)
		own_result = imports_grant_access(&added);
	return own_result == CUDA_SUCCESS ? result : own_result;
}

CUresult
lifecycle_begin_capture(CUstream stream, CUstreamCaptureMode mode,
			CUresult (*begin)(void *argument), void *argument)
{
	struct stream_ref place;
	CUresult result = stream_ref_of_stream(stream, &place);
	if (result != CUDA_SUCCESS)
		return result;
	struct device *device = device_find(place.device);
	if (device)
		pool_prepare_for_capture(device->pool);

	struct capture *capture = capture_announce(&place, mode);
	if (!capture)
		return CUDA_ERROR_OUT_OF_MEMORY;
	result = begin(argument);
	capture_confirm(capture, result == CUDA_SUCCESS);
	return result;
}

CUresult
lifecycle_end_capture(CUstream stream, CUgraph *graph)
{
	struct stream_ref place;
	CUresult result = stream_ref_of_stream(stream, &place);
	if (result != CUDA_SUCCESS)
		return result;
	struct capture *capture = capture_detach(&place);
	result = driver.capture_end(stream, graph);
	/* Some failures end the capture, and some leave it going. */
	if (capture)
		capture_confirm(capture, result != CUDA_SUCCESS &&
						 capture_includes(stream));
	return result;
}
