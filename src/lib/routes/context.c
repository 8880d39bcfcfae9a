/* The calls that start and end contexts, streams and peer access. */

#include "common/background_lock.h"
#include "device/setup.h"
#include "device/unpooled.h"
#include "driver/capture.h"
#include "ipc/imports.h"
#include "reclaim/retry.h"
#include "routes/routes.h"

/* Keeps a primary context from reviving before its blocks are forgotten. */
static struct mutex primary_lock = MUTEX(LOCK_PRIMARY);

static void
note_dead_block(const struct pool_block *block, void *device)
{
	device_note_free(device, ALLOCATION_OF(block), NULL);
}

static void
forget_context(CUcontext context)
{
	stream_ref_invalidate();
	capture_forget_context(context);
	peers_forget_context(context);
	unpooled_forget_context(context);
	imports_forget_context(context);
	DEVICE_FOR_EACH (device)
		pool_forget_context(device->pool, context, note_dead_block,
				    device);
}

CUresult
route_primary_retain(CUcontext *context, CUdevice ordinal)
{
	struct retry retry = {.device = device_find(ordinal)};
	CUresult result;
	do {
		mutex_lock(&primary_lock);
		result = driver.primary_retain(context, ordinal);
		mutex_unlock(&primary_lock);
	} while (retry.device && retry_after(&retry, result));
	return result;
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
	background_pause();
	mutex_lock(&primary_lock);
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
	mutex_unlock(&primary_lock);
	background_resume();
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

CUresult
route_context_destroy(CUcontext context)
{
	background_pause();
	CUresult result = driver.context_destroy(context);
	if (result == CUDA_SUCCESS)
		forget_context(context);
	background_resume();
	return result;
}

CUresult
route_stream_destroy(CUstream stream)
{
	struct stream_ref ref;
	if (!stream || stream == CU_STREAM_LEGACY ||
	    stream == CU_STREAM_PER_THREAD ||
	    stream_ref_of_stream(stream, &ref) != CUDA_SUCCESS)
		return driver.stream_destroy(stream);

	DEVICE_FOR_EACH (device)
		pool_forget_stream(device->pool, &ref);
	struct capture *capture = capture_detach(&ref);
	stream_ref_invalidate();
	CUresult result = driver.stream_destroy(stream);
	if (capture)
		capture_confirm(capture, result != CUDA_SUCCESS);
	return result;
}

CUresult
route_peer_enable(CUcontext peer, unsigned flags)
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
