/* The job's own virtual memory calls. */
#include <stdlib.h>

#include "base/list.h"
#include "device/setup.h"
#include "ipc/imports.h"
#include "routes/first_use.h"
#include "routes/handles.h"
#include "routes/pytorch.h"
#include "routes/room.h"
#include "routes/routes.h"

CUresult
route_mem_create(CUmemGenericAllocationHandle *value, size_t size_bytes,
		 const CUmemAllocationProp *properties,
		 unsigned long long flags)
{
	if (!value || size_bytes == 0 || !properties ||
	    driver_device_at(properties->location) < 0)
		return driver.mem_create(value, size_bytes, properties, flags);

	struct device *device;
	CUresult result =
		device_get(driver_device_at(properties->location), &device);
	if (result != CUDA_SUCCESS)
		return result;
	struct handle *handle = handle_new();
	if (!handle)
		return CUDA_ERROR_OUT_OF_MEMORY;

	/* The call names its device, and needs no context. */
	struct stream_ref stream;
	if (stream_ref_of_thread(&stream) != CUDA_SUCCESS ||
	    stream.device != device->ordinal)
		stream = (struct stream_ref){.device = device->ordinal};
	first_use_note(device);
	/* Another preload may serve cudaMalloc this way. It is counted here. */
	this_thread.was_served = true;
	thread_plain_call_count++;
	struct retry retry = RETRY(device, &stream, size_bytes);
	do {
		result = CUDA_ERROR_OUT_OF_MEMORY;
		if (budget_reserve(&device->budget, size_bytes)) {
			result = driver.mem_create(value, size_bytes,
						   properties, flags);
			budget_commit(&device->budget, size_bytes,
				      result == CUDA_SUCCESS ? size_bytes : 0);
		}
	} while (retry_after(&retry, result));
	thread_plain_call_count--;
	if (result != CUDA_SUCCESS) {
		free(handle);
		return result;
	}

	handle->hold.device = device->ordinal;
	handle->device = device;
	handle->allocation = (struct allocation){
		size_bytes, .origin = holders_origin(ROUTE_HANDLE)};
	if (holders_framework_of_caller() == FRAMEWORK_PYTORCH &&
	    pytorch_is_followed())
		handle->allocation.origin.cache = CACHE_SEEN;
	device_note_alloc(device, &handle->allocation, NULL);
	handle_add(handle, *value);
	return CUDA_SUCCESS;
}

static CUresult
add_uncharged(struct handle *handle, const CUmemGenericAllocationHandle *value,
	      CUresult result)
{
	if (result == CUDA_SUCCESS)
		handle_add(handle, *value);
	else
		free(handle);
	return result;
}

/* Its exporter is charged. It is recorded, since it may be a multicast object.
 */
CUresult
route_mem_import(CUmemGenericAllocationHandle *value, void *shared,
		 CUmemAllocationHandleType type)
{
	struct handle *handle = handle_new();
	if (!handle)
		return CUDA_ERROR_OUT_OF_MEMORY;
	return add_uncharged(handle, value,
			     WITH_ROOM(ROOM_ANYWHERE,
				       driver.mem_import(value, shared, type)));
}

CUresult
route_multicast_create(CUmemGenericAllocationHandle *value,
		       const struct CUmulticastObjectProp_st *properties)
{
	struct handle *handle = handle_new();
	if (!handle)
		return CUDA_ERROR_OUT_OF_MEMORY;
	return add_uncharged(
		handle, value,
		WITH_ROOM(ROOM_ANYWHERE,
			  driver.multicast_create(value, properties)));
}

/* Watching costs a descriptor, so it is done only where a limit needs it. */
CUresult
route_mem_export(void *shared, CUmemGenericAllocationHandle value,
		 CUmemAllocationHandleType type, unsigned long long flags)
{
	struct hold *hold = handle_hold(value);
	struct handle *handle =
		hold ? CONTAINER_OF(hold, struct handle, hold) : NULL;
	CUresult result = WITH_ROOM(
		ROOM_ANYWHERE, driver.mem_export(shared, value, type, flags));
	if (result == CUDA_SUCCESS &&
	    type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && handle &&
	    handle->device && budget_is_capped(&handle->device->budget))
		exports_watch(&handle->exports, *(int *)shared);
	hold_drop(hold, NULL);
	return result;
}

CUresult
route_mem_release(CUmemGenericAllocationHandle value)
{
	return handle_release(value);
}

/*
 * A block of ours must look like cudaMalloc memory, which these calls refuse.
 * They would act on whole pages, which other blocks may share.
 */
static bool
is_ours(uint64_t address)
{
	struct imported_block imported;
	return device_owns(address) ||
	       imports_find(address, &imported) != POOL_NOT_MINE;
}

CUresult
route_mem_retain(CUmemGenericAllocationHandle *value, void *address)
{
	return is_ours((uintptr_t)address) ? CUDA_ERROR_INVALID_VALUE
					   : handle_retain(value, address);
}

CUresult
route_mem_map(CUdeviceptr address, size_t size_bytes, size_t offset,
	      CUmemGenericAllocationHandle value, unsigned long long flags)
{
	return WITH_ROOM(ROOM_ANYWHERE,
			 handle_map(address, size_bytes, offset, value, flags));
}

CUresult
route_mem_unmap(CUdeviceptr address, size_t size_bytes)
{
	if (is_ours(address))
		return CUDA_ERROR_INVALID_VALUE;
	return handle_unmap(address, size_bytes);
}

CUresult
route_mem_set_access(CUdeviceptr address, size_t size_bytes,
		     const CUmemAccessDesc *access, size_t count)
{
	if (is_ours(address))
		return CUDA_ERROR_INVALID_VALUE;
	return WITH_ROOM(
		ROOM_ANYWHERE,
		driver.mem_set_access(address, size_bytes, access, count));
}

CUresult
route_mem_get_access(unsigned long long *flags, const CUmemLocation *location,
		     CUdeviceptr address)
{
	return is_ours(address)
		       ? CUDA_ERROR_INVALID_VALUE
		       : driver.mem_get_access(flags, location, address);
}
