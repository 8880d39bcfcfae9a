/* Plain, pitched and managed allocations, and the plain free. */
#include "device/setup.h"
#include "driver/capture.h"
#include "routes/passthrough.h"
#include "routes/pooled.h"
#include "routes/pytorch.h"
#include "routes/routes.h"

/* The driver's usual alignment of a row; the real one corrects it. */
#define PITCH_GUESS_BYTES 512

static CUresult
serve_plain(struct device *device, struct pool_request *request,
	    CUdeviceptr *address)
{
	/* What a capture forbids goes to the driver, for its own verdict. */
	if (device->pools_plain && !capture_forbids_allocation()) {
		pending_frees_poll();
		CUresult result = pooled_alloc(device, request, address);
		if (result != POOL_NOT_MINE)
			return result;
	}

	struct passthrough call = {ROUTE_MALLOC, request->size_bytes,
				   .address = address,
				   .cache = request->origin.cache};
	while (passthrough_next(&call))
		call.result = driver.mem_alloc(&call.key, request->size_bytes);
	return call.result;
}

static CUresult
alloc_plain(CUdeviceptr *address, size_t size_bytes)
{
	if (!address || size_bytes == 0)
		return driver.mem_alloc(address, size_bytes);
	struct pool_request request = {.size_bytes = size_bytes};
	struct device *device;
	CUresult result = device_of_thread(&request.stream, &device);
	if (result != CUDA_SUCCESS)
		return result;

	request.arena = device->plain_arena;
	request.origin = holders_origin(ROUTE_MALLOC);
	if (holders_framework(request.origin.holder) == FRAMEWORK_PYTORCH &&
	    !pytorch_prepare_segment(device, &request))
		return CUDA_ERROR_OUT_OF_MEMORY;

	result = serve_plain(device, &request, address);
	if (result == CUDA_SUCCESS && request.origin.cache != CACHE_NONE)
		pytorch_note_segment(*address, size_bytes);
	return result;
}

CUresult
route_mem_alloc(CUdeviceptr *address, size_t size_bytes)
{
	this_thread.was_served = true;
	thread_plain_call_count++;
	CUresult result = alloc_plain(address, size_bytes);
	thread_plain_call_count--;
	return result;
}

CUresult
route_mem_alloc_pitch(CUdeviceptr *address, size_t *pitch_bytes,
		      size_t width_bytes, size_t height, unsigned element_bytes)
{
	struct passthrough call = {ROUTE_PITCHED, .address = address};
	if (!address || !pitch_bytes ||
	    __builtin_mul_overflow(round_up(width_bytes, PITCH_GUESS_BYTES),
				   height, &call.size_bytes) ||
	    call.size_bytes == 0)
		return driver.mem_alloc_pitch(address, pitch_bytes, width_bytes,
					      height, element_bytes);
	while (passthrough_next(&call)) {
		call.result = driver.mem_alloc_pitch(&call.key, pitch_bytes,
						     width_bytes, height,
						     element_bytes);
		if (call.result == CUDA_SUCCESS)
			call.size_bytes = *pitch_bytes * height;
	}
	return call.result;
}

CUresult
route_mem_alloc_managed(CUdeviceptr *address, size_t size_bytes, unsigned flags)
{
	if (!address || size_bytes == 0)
		return driver.mem_alloc_managed(address, size_bytes, flags);
	struct passthrough call = {ROUTE_MANAGED, size_bytes,
				   .address = address};
	while (passthrough_next(&call))
		call.result =
			driver.mem_alloc_managed(&call.key, size_bytes, flags);
	return call.result;
}

CUresult
route_mem_free(CUdeviceptr address)
{
	this_thread.was_served = true;
	thread_plain_call_count++;
	CUresult result = pooled_free(address, NULL);
	if (result == POOL_NOT_MINE)
		result = passthrough_free(address, NULL);
	else if (holders_framework_of_caller() == FRAMEWORK_PYTORCH)
		pytorch_note_free(address);
	thread_plain_call_count--;
	return result;
}
