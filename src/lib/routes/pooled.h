/* pooled.h: serves a request from the pool. What a hit needs is inline. */
#pragma once

#include "device/events.h"
#include "device/pending_frees.h"
#include "reclaim/retry.h"
#include "routes/first_use.h"

CUresult pooled_retry(struct device *device, struct pool_request *request,
		      struct pool_block *block, CUresult result);

static inline CUresult
pooled_alloc(struct device *device, struct pool_request *request,
	     CUdeviceptr *address)
{
	first_use_note(device);
	struct pool_block block;
	CUresult result = pool_alloc(device->pool, request, &block);
	if (retry_is_needed(device, result))
		result = pooled_retry(device, request, &block, result);
	if (result == CUDA_SUCCESS) {
		device_note_alloc(device, ALLOCATION_OF(&block),
				  &request->stream);
		*address = block.address;
	}
	return result;
}

static inline CUresult
pooled_free_from(struct device *device, CUdeviceptr address,
		 const struct stream_ref *stream)
{
	struct pool_block block;
	CUresult result = pool_free(device->pool, address, stream, &block);
	if (result != CUDA_SUCCESS)
		return result;
	if (block.pending_bytes > 0)
		pending_frees_add(device, stream, block.pending_bytes);
	device_note_free(device, ALLOCATION_OF(&block), stream);
	return CUDA_SUCCESS;
}

/* Tries the device that this thread used last, and then the others. */
static inline CUresult
pooled_free(CUdeviceptr address, const struct stream_ref *stream)
{
	struct device *recent = this_thread.device;
	CUresult result = recent ? pooled_free_from(recent, address, stream)
				 : POOL_NOT_MINE;
	if (result != POOL_NOT_MINE)
		return result;
	for (struct device *device = device_first();
	     device && result == POOL_NOT_MINE; device = device->next)
		if (device != recent)
			result = pooled_free_from(device, address, stream);
	return result;
}
