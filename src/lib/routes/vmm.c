/*
 * The job's own virtual memory calls. A handle's memory is charged until its
 * last reference and its last mapping are gone.
 */

#include <stdlib.h>

#include "base/hash.h"
#include "base/interval_set.h"
#include "base/list.h"
#include "device/events.h"
#include "device/setup.h"
#include "ipc/imports.h"
#include "reclaim/retry.h"
#include "routes/first_use.h"
#include "routes/pytorch.h"
#include "routes/routes.h"

struct memory {
	struct hash_link link; /* In `memories` while it has a reference. */
	struct device *device;
	struct allocation allocation;
	size_t reference_count;
	size_t mapping_count;
};

struct mapping {
	struct interval interval;
	struct memory *memory;
};

/* Held across the driver's calls, whose handles and addresses get reused. */
static struct mutex lock = MUTEX(LOCK_TABLE);
static struct hash memories;
static struct interval_set mappings;

CUresult
route_mem_create(CUmemGenericAllocationHandle *handle, size_t size_bytes,
		 const CUmemAllocationProp *properties,
		 unsigned long long flags)
{
	if (!handle || size_bytes == 0 || !properties ||
	    properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return driver.mem_create(handle, size_bytes, properties, flags);

	struct device *device;
	CUresult result = device_get(properties->location.id, &device);
	if (result != CUDA_SUCCESS)
		return result;
	struct memory *memory = malloc(sizeof(*memory));
	if (!memory)
		return CUDA_ERROR_OUT_OF_MEMORY;

	/* The call names its device, and needs no context. */
	struct stream_ref stream;
	if (stream_ref_of_thread(&stream) != CUDA_SUCCESS ||
	    stream.device != device->ordinal)
		stream = (struct stream_ref){.device = device->ordinal};
	first_use_note(device);
	struct retry retry = RETRY(device, &stream, size_bytes);
	do {
		result = CUDA_ERROR_OUT_OF_MEMORY;
		if (budget_reserve(&device->budget, size_bytes)) {
			result = driver.mem_create(handle, size_bytes,
						   properties, flags);
			budget_commit(&device->budget, size_bytes,
				      result == CUDA_SUCCESS ? size_bytes : 0);
		}
	} while (retry_after(&retry, result));
	if (result != CUDA_SUCCESS) {
		free(memory);
		return result;
	}

	*memory = (struct memory){
		.device = device,
		.allocation = {size_bytes,
			       .origin = holders_origin(ROUTE_HANDLE)},
		.reference_count = 1};
	if (holders_framework_of_caller() == FRAMEWORK_PYTORCH &&
	    pytorch_is_followed())
		memory->allocation.origin.cache = CACHE_SEEN;
	device_note_alloc(device, &memory->allocation, NULL);
	mutex_lock(&lock);
	hash_insert(&memories, &memory->link, *handle);
	mutex_unlock(&lock);
	return CUDA_SUCCESS;
}

static struct memory *
find_locked(CUmemGenericAllocationHandle handle)
{
	struct hash_link *link = hash_find(&memories, handle);
	return link ? CONTAINER_OF(link, struct memory, link) : NULL;
}

static void
retire_if_unused_locked(struct memory *memory)
{
	if (memory->reference_count > 0 || memory->mapping_count > 0)
		return;
	device_note_free(memory->device, &memory->allocation, NULL);
	budget_release(&memory->device->budget, memory->allocation.size_bytes);
	free(memory);
}

CUresult
route_mem_release(CUmemGenericAllocationHandle handle)
{
	mutex_lock(&lock);
	CUresult result = driver.mem_release(handle);
	struct memory *memory =
		result == CUDA_SUCCESS ? find_locked(handle) : NULL;
	if (memory && --memory->reference_count == 0) {
		hash_remove(&memories, &memory->link);
		retire_if_unused_locked(memory);
	}
	mutex_unlock(&lock);
	return result;
}

CUresult
route_mem_retain(CUmemGenericAllocationHandle *handle, void *address)
{
	/*
	 * A plain block must look like cudaMalloc memory, which has no handle.
	 * Given one page of it, a library would share the wrong extent.
	 */
	struct imported_block imported;
	if (device_owns((uintptr_t)address) ||
	    imports_find((uintptr_t)address, &imported) != POOL_NOT_MINE)
		return CUDA_ERROR_INVALID_VALUE;

	mutex_lock(&lock);
	CUresult result = driver.mem_retain(handle, address);
	struct interval *interval =
		result == CUDA_SUCCESS
			? interval_set_find(&mappings, (uintptr_t)address)
			: NULL;
	if (interval) {
		struct memory *memory =
			CONTAINER_OF(interval, struct mapping, interval)
				->memory;
		if (memory->reference_count++ == 0)
			hash_insert(&memories, &memory->link, *handle);
	}
	mutex_unlock(&lock);
	return result;
}

CUresult
route_mem_map(CUdeviceptr address, size_t size_bytes, size_t offset,
	      CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	struct mapping *mapping = malloc(sizeof(*mapping));
	if (!mapping)
		return CUDA_ERROR_OUT_OF_MEMORY;

	mutex_lock(&lock);
	CUresult result =
		driver.mem_map(address, size_bytes, offset, handle, flags);
	struct memory *memory =
		result == CUDA_SUCCESS ? find_locked(handle) : NULL;
	if (memory) {
		*mapping = (struct mapping){
			{.start = address, .size_bytes = size_bytes}, memory};
		interval_set_insert(&mappings, &mapping->interval);
		memory->mapping_count++;
		if (memory->allocation.origin.cache == CACHE_SEEN)
			pool_expand_segment(memory->device->pool, address,
					    size_bytes);
	} else {
		free(mapping);
	}
	mutex_unlock(&lock);
	return result;
}

CUresult
route_mem_unmap(CUdeviceptr address, size_t size_bytes)
{
	if (device_owns(address))
		return CUDA_ERROR_INVALID_VALUE;

	mutex_lock(&lock);
	CUresult result = driver.mem_unmap(address, size_bytes);
	for (struct interval *interval;
	     result == CUDA_SUCCESS &&
	     (interval = interval_set_from(&mappings, address)) &&
	     interval->start - address < size_bytes;) {
		struct mapping *mapping =
			CONTAINER_OF(interval, struct mapping, interval);
		interval_set_remove(&mappings, interval);
		if (mapping->memory->allocation.origin.cache == CACHE_SEEN)
			pool_shrink_segment(mapping->memory->device->pool,
					    interval->start);
		mapping->memory->mapping_count--;
		retire_if_unused_locked(mapping->memory);
		free(mapping);
	}
	mutex_unlock(&lock);
	return result;
}
