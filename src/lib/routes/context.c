/* The calls that start and end contexts, streams and peer access. */

#include "common/background_lock.h"
#include "common/call_gate.h"
#include "device/setup.h"
#include "device/unpooled.h"
#include "driver/capture.h"
#include "driver/context_list.h"
#include "driver/green.h"
#include "driver/streams.h"
#include "ipc/imports.h"
#include "routes/bindings.h"
#include "routes/room.h"
#include "routes/routes.h"

#define PRIMARY_LOCK_COUNT 64

/*
 * Keeps a primary context from reviving before its blocks are forgotten. Its
 * end waits for the GPU, which must not hold up the calls for other devices.
 */
static struct mutex *
primary_lock(CUdevice ordinal)
{
	static struct mutex locks[PRIMARY_LOCK_COUNT] = {
		[0 ... PRIMARY_LOCK_COUNT - 1] = MUTEX(LOCK_PRIMARY)};
	return &locks[(unsigned)ordinal % PRIMARY_LOCK_COUNT];
}

static void
note_dead_block(const struct pool_block *block, void *device)
{
	device_note_free(device, ALLOCATION_OF(block), NULL);
}

static void
forget_one_context(CUcontext context)
{
	context_list_remove(context);
	capture_forget_context(context);
	peers_forget_context(context);
	streams_forget_context(context);
	unpooled_forget_context(context);
	bindings_forget_context(context);
	imports_forget_context(context);
	DEVICE_FOR_EACH (device)
		pool_forget_context(device->pool, context, note_dead_block,
				    device);
}

static void
forget_context(CUcontext context)
{
	stream_ref_invalidate();
	for (CUcontext green; (green = green_remove_next(context));)
		if (green != context)
			forget_one_context(green);
	forget_one_context(context);
}

static CUresult
retain_primary(CUcontext *context, CUdevice ordinal)
{
	mutex_lock(primary_lock(ordinal));
	CUresult result = driver.primary_retain(context, ordinal);
	mutex_unlock(primary_lock(ordinal));
	return result;
}

CUresult
route_primary_retain(CUcontext *context, CUdevice ordinal)
{
	return WITH_ROOM(ROOM_ON(ordinal), retain_primary(context, ordinal));
}

static bool
is_primary_active(CUdevice ordinal, bool if_unknown)
{
	unsigned flags;
	int is_active;
	return DRIVER_UNDO(driver.primary_state(ordinal, &flags, &is_active)) ==
			       CUDA_SUCCESS
		       ? is_active
		       : if_unknown;
}

/* `end` is the driver's release or reset, in the ABI that the job asked for. */
static CUresult
end_primary(CUdevice ordinal, CUresult (*end)(CUdevice), bool is_reset)
{
	background_pause(ordinal);
	mutex_lock(primary_lock(ordinal));
	CUcontext context = NULL;
	CUresult result = CUDA_SUCCESS;
	if (is_primary_active(ordinal, false)) {
		result = driver.primary_retain(&context, ordinal);
		/* A reference of ours would keep the context alive. */
		if (result == CUDA_SUCCESS)
			DRIVER_UNDO(driver.primary_release(ordinal));
	}
	if (result == CUDA_SUCCESS)
		result = end(ordinal);
	/* Only the last release ends the context. */
	if (result == CUDA_SUCCESS && context &&
	    (is_reset || !is_primary_active(ordinal, true)))
		forget_context(context);
	mutex_unlock(primary_lock(ordinal));
	background_resume(ordinal);
	return result;
}

CUresult
route_primary_release_v1(CUdevice ordinal)
{
	return end_primary(ordinal, driver.primary_release_v1, false);
}

CUresult
route_primary_release(CUdevice ordinal)
{
	return end_primary(ordinal, driver.primary_release, false);
}

CUresult
route_primary_reset_v1(CUdevice ordinal)
{
	return end_primary(ordinal, driver.primary_reset_v1, true);
}

CUresult
route_primary_reset(CUdevice ordinal)
{
	return end_primary(ordinal, driver.primary_reset, true);
}

static CUresult
note_created(const CUcontext *context, CUresult result)
{
	if (result == CUDA_SUCCESS && call_gate_is_on())
		context_list_add(*context);
	return result;
}

CUresult
route_context_create_v1(CUcontext *context, unsigned flags, CUdevice ordinal)
{
	return note_created(
		context,
		WITH_ROOM(ROOM_ON(ordinal),
			  driver.context_create_v1(context, flags, ordinal)));
}

CUresult
route_context_create_v2(CUcontext *context, unsigned flags, CUdevice ordinal)
{
	return note_created(
		context,
		WITH_ROOM(ROOM_ON(ordinal),
			  driver.context_create_v2(context, flags, ordinal)));
}

CUresult
route_context_create_v3(CUcontext *context, CUexecAffinityParam *affinities,
			int count, unsigned flags, CUdevice ordinal)
{
	return note_created(context, WITH_ROOM(ROOM_ON(ordinal),
					       driver.context_create_v3(
						       context, affinities,
						       count, flags, ordinal)));
}

CUresult
route_context_create(CUcontext *context,
		     struct CUctxCreateParams_st *parameters, unsigned flags,
		     CUdevice ordinal)
{
	return note_created(context,
			    WITH_ROOM(ROOM_ON(ordinal),
				      driver.context_create(context, parameters,
							    flags, ordinal)));
}

/* If the driver does not know the context, it will not end it either. */
static int
device_of(CUcontext context)
{
	struct stream_ref ref = {0};
	DRIVER_UNDO(stream_ref_of_context(context, &ref));
	return ref.device;
}

static CUresult
destroy_context(CUcontext context, CUresult (*destroy)(CUcontext))
{
	int device = device_of(context);
	background_pause(device);
	CUresult result = destroy(context);
	if (result == CUDA_SUCCESS)
		forget_context(context);
	background_resume(device);
	return result;
}

CUresult
route_context_destroy_v1(CUcontext context)
{
	return destroy_context(context, driver.context_destroy_v1);
}

CUresult
route_context_destroy(CUcontext context)
{
	return destroy_context(context, driver.context_destroy);
}

static CUcontext
usable_current_context(void)
{
	CUcontext context = NULL;
	CUdevice ordinal;
	DRIVER_UNDO(driver.context_current(&context));
	return context && DRIVER_UNDO(driver.context_device(&ordinal)) ==
				       CUDA_SUCCESS
		       ? context
		       : NULL;
}

/* The context has to be current, and stays so unless its last user has gone. */
CUresult
route_context_detach(CUcontext context)
{
	CUcontext current = usable_current_context();
	int device = device_of(current);
	background_pause(device);
	CUresult result = driver.context_detach(context);
	if (result == CUDA_SUCCESS && current &&
	    usable_current_context() != current)
		forget_context(current);
	background_resume(device);
	return result;
}

static CUresult
destroy_stream(CUstream stream, CUresult (*destroy)(CUstream))
{
	if (!stream || stream == CU_STREAM_LEGACY ||
	    stream == CU_STREAM_PER_THREAD)
		return destroy(stream);

	streams_remove(stream);
	/* The driver tells nothing of a stream whose green context has ended.
	 */
	struct stream_ref ref = {green_remove_stream(stream), .handle = stream};
	if (!ref.context && stream_ref_of_stream(stream, &ref) != CUDA_SUCCESS)
		return destroy(stream);

	DEVICE_FOR_EACH (device)
		pool_forget_stream(device->pool, &ref);
	struct capture *capture = capture_detach(&ref);
	stream_ref_invalidate();
	CUresult result = destroy(stream);
	bool is_gone = result == CUDA_SUCCESS ||
		       result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
	if (capture)
		capture_confirm(capture, !is_gone);
	return result;
}

CUresult
route_stream_destroy_v1(CUstream stream)
{
	return destroy_stream(stream, driver.stream_destroy_v1);
}

CUresult
route_stream_destroy(CUstream stream)
{
	return destroy_stream(stream, driver.stream_destroy);
}

/* A reference of ours tells the primary context, and keeps it meanwhile. */
CUresult
route_green_create(struct CUgreenCtx_st **handle,
		   struct CUdevResourceDesc_st *resources, CUdevice ordinal,
		   unsigned flags)
{
	struct green green = {.device = ordinal};
	CUresult result = route_primary_retain(&green.primary, ordinal);
	if (result != CUDA_SUCCESS)
		return result;
	result = WITH_ROOM(
		ROOM_ON(ordinal),
		driver.green_create(handle, resources, ordinal, flags));
	if (result == CUDA_SUCCESS) {
		green.handle = *handle;
		result = driver.green_convert(&green.context, green.handle);
		if (result == CUDA_SUCCESS && !green_add(&green))
			result = CUDA_ERROR_OUT_OF_MEMORY;
		if (result != CUDA_SUCCESS)
			DRIVER_UNDO(driver.green_destroy(green.handle));
		stream_ref_invalidate();
	}
	DRIVER_UNDO(route_primary_release(ordinal));
	return result;
}

/* Its streams become unusable. A capture on one lasts until it is destroyed. */
static CUresult
destroy_green(const struct green *green)
{
	struct stream_ref ref = {green->primary, .device = green->device};
	while ((ref.handle = green_take_stream(green->context)))
		DEVICE_FOR_EACH (device)
			pool_forget_stream(device->pool, &ref);
	background_pause(green->device);
	CUresult result = driver.green_destroy(green->handle);
	if (result == CUDA_SUCCESS)
		forget_context(green->context);
	background_resume(green->device);
	return result;
}

/* It releases its primary context. If that is to end, our release does it. */
CUresult
route_green_destroy(struct CUgreenCtx_st *handle)
{
	struct green green;
	if (!green_find(handle, &green))
		return driver.green_destroy(handle);
	CUresult result = retain_primary(&green.primary, green.device);
	if (result != CUDA_SUCCESS)
		return result;
	result = destroy_green(&green);
	DRIVER_UNDO(route_primary_release(green.device));
	return result;
}

CUresult
route_peer_enable(CUcontext peer, unsigned flags)
{
	CUresult result =
		WITH_ROOM(ROOM_ANYWHERE, driver.peer_enable(peer, flags));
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
		own_result = WITH_ROOM(
			ROOM_ANYWHERE,
			pool_grant_access(device->pool, added.user.device));
	if (own_result == CUDA_SUCCESS)
		own_result = imports_grant_access(&added);
	return own_result == CUDA_SUCCESS ? result : own_result;
}
