#include "routes/vmm.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/interval_set.h"
#include "base/list.h"
#include "ipc/imports.h"
#include "log/trace.h"
#include "reclaim/retry.h"
#include "stats/holders.h"

struct memory {
	struct hash_link link; /* In `memories` while it has a reference. */
	struct device *device;
	struct origin origin;
	uint64_t size_bytes;
	uint64_t serial;
	size_t reference_count;
	size_t mapping_count;
};

struct mapping {
	struct interval interval;
	struct memory *memory;
};

/* Held across the driver's calls, whose handles and addresses get reused. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash memories;
static struct interval_set mappings;

struct create_attempt {
	struct attempt attempt;
	CUmemGenericAllocationHandle *handle;
	const CUmemAllocationProp *properties;
	unsigned long long flags;
};

static CUresult
run_create(struct attempt *attempt)
{
	struct create_attempt *create = (struct create_attempt *)attempt;
	struct budget *budget = &attempt->device->budget;
	uint64_t size_bytes = attempt->size_bytes;
	if (!budget_reserve(budget, size_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	CUresult result = driver.mem_create(create->handle, size_bytes,
					    create->properties, create->flags);
	budget_commit(budget, size_bytes,
		      result == CUDA_SUCCESS ? size_bytes : 0);
	return result;
}

CUresult
handles_create(CUmemGenericAllocationHandle *handle, size_t size_bytes,
	       const CUmemAllocationProp *properties, unsigned long long flags)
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
	struct stream_ref place;
	if (stream_ref_of_thread(&place) != CUDA_SUCCESS ||
	    place.device != device->ordinal)
		place = (struct stream_ref){.device = device->ordinal};
	struct create_attempt create = {
		{run_create, device, place, .size_bytes = size_bytes},
		handle,
		properties,
		flags};
	result = ladder_climb(&create.attempt);
	if (result != CUDA_SUCCESS) {
		free(memory);
		return result;
	}

	struct origin origin = holders_origin(ROUTE_HANDLE);
	*memory = (struct memory){
		.origin = origin,
		.device = device,
		.size_bytes = size_bytes,
		.serial = pool_count_unpooled(device->pool, origin, size_bytes,
					      true),
		.reference_count = 1,
	};
	if (trace_is_on)
		trace_event(true, device->ordinal, memory->serial, size_bytes,
			    NULL);
	pthread_mutex_lock(&lock);
	hash_insert(&memories, &memory->link, *handle);
	pthread_mutex_unlock(&lock);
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
	struct device *device = memory->device;
	pool_count_unpooled(device->pool, memory->origin, memory->size_bytes,
			    false);
	budget_release(&device->budget, memory->size_bytes);
	if (trace_is_on)
		trace_event(false, device->ordinal, memory->serial,
			    memory->size_bytes, NULL);
	free(memory);
}

CUresult
handles_release(CUmemGenericAllocationHandle handle)
{
	pthread_mutex_lock(&lock);
	CUresult result = driver.mem_release(handle);
	struct memory *memory =
		result == CUDA_SUCCESS ? find_locked(handle) : NULL;
	if (memory && --memory->reference_count == 0) {
		hash_remove(&memories, &memory->link);
		retire_if_unused_locked(memory);
	}
	pthread_mutex_unlock(&lock);
	return result;
}

CUresult
handles_retain(CUmemGenericAllocationHandle *handle, void *address)
{
	/*
	 * A plain block must look like cudaMalloc memory, which has no handle.
	 * Given one page of it, a library would share the wrong extent.
	 */
	struct imported_block imported;
	if (device_owning((uintptr_t)address) ||
	    imports_find((uintptr_t)address, &imported) != POOL_NOT_MINE)
		return CUDA_ERROR_INVALID_VALUE;

	pthread_mutex_lock(&lock);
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
	pthread_mutex_unlock(&lock);
	return result;
}

CUresult
handles_map(CUdeviceptr address, size_t size_bytes, size_t offset,
	    CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	struct mapping *mapping = malloc(sizeof(*mapping));
	if (!mapping)
		return CUDA_ERROR_OUT_OF_MEMORY;

	pthread_mutex_lock(&lock);
	CUresult result =
		driver.mem_map(address, size_bytes, offset, handle, flags);
	struct memory *memory =
		result == CUDA_SUCCESS ? find_locked(handle) : NULL;
	if (memory) {
		*mapping = (struct mapping){
			{.start = address, .size_bytes = size_bytes}, memory};
		interval_set_insert(&mappings, &mapping->interval);
		memory->mapping_count++;
	} else {
		free(mapping);
	}
	pthread_mutex_unlock(&lock);
	return result;
}

CUresult
handles_unmap(CUdeviceptr address, size_t size_bytes)
{
	if (device_owning(address))
		return CUDA_ERROR_INVALID_VALUE;

	pthread_mutex_lock(&lock);
	CUresult result = driver.mem_unmap(address, size_bytes);
	for (struct interval *interval;
	     result == CUDA_SUCCESS &&
	     (interval = interval_set_from(&mappings, address)) &&
	     interval->start - address < size_bytes;) {
		struct mapping *mapping =
			CONTAINER_OF(interval, struct mapping, interval);
		interval_set_remove(&mappings, interval);
		mapping->memory->mapping_count--;
		retire_if_unused_locked(mapping->memory);
		free(mapping);
	}
	pthread_mutex_unlock(&lock);
	return result;
}
