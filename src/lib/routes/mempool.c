/* The job's calls on CUDA's memory pools. */
#include "device/mempools.h"
#include "device/setup.h"
#include "frameworks/own_limit.h"
#include "routes/routes.h"

CUresult
route_mempool_create(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
	CUresult result = driver.mempool_create(handle, properties);
	if (result != CUDA_SUCCESS)
		return result;

	struct device *device = NULL;
	struct mempool *mempool;
	if (mempool_is_on_card(properties))
		result = device_get(driver_device_at(properties->location),
				    &device);
	if (result == CUDA_SUCCESS)
		result = mempool_register(*handle, device, &mempool);
	/* A pool with no record would escape the cap. */
	if (result != CUDA_SUCCESS)
		driver.mempool_destroy(*handle);
	return result;
}

CUresult
route_mempool_destroy(CUmemoryPool handle)
{
	return mempool_destroy(handle);
}

CUresult
route_mempool_set_current(CUdevice ordinal, CUmemoryPool handle)
{
	CUresult result = driver.mempool_set_current(ordinal, handle);
	struct device *device = device_find(ordinal);
	if (device)
		device->current_mempool = NULL;
	return result;
}

/* Our pool, if it stands in for this one. Call after the driver accepted it. */
static struct pool *
stand_in_for(CUmemoryPool handle)
{
	struct mempool *mempool;
	if (!handle || mempool_get(handle, 0, &mempool) != CUDA_SUCCESS ||
	    !mempool || !mempool->is_served)
		return NULL;
	return mempool->device->pool;
}

CUresult
route_mempool_trim(CUmemoryPool handle, size_t kept_bytes)
{
	CUresult result = driver.mempool_trim(handle, kept_bytes);
	struct mempool *mempool;
	if (result != CUDA_SUCCESS ||
	    mempool_get(handle, 0, &mempool) != CUDA_SUCCESS || !mempool ||
	    !mempool->device)
		return result;
	if (mempool->is_served)
		pool_trim_ordered(mempool->device->pool, kept_bytes);
	else
		mempool_refresh(mempool->device);
	return CUDA_SUCCESS;
}

/*
 * Programs add a pool's unused memory to what cuMemGetInfo calls free. That has
 * all the usable memory that the pool does not keep.
 */
static uint64_t
reported_reserved_bytes(struct pool *pool, const struct pool_ordered_use *use)
{
	uint64_t free_bytes;
	uint64_t usable_bytes;
	pool_read_free(pool, &free_bytes, &usable_bytes);
	return max_u64(use->used_bytes,
		       sub_saturating(use->reserved_bytes + use->kept_bytes,
				      usable_bytes));
}

CUresult
route_mempool_attribute(CUmemoryPool handle, CUmemPool_attribute attribute,
			void *value)
{
	CUresult result = driver.mempool_attribute(handle, attribute, value);
	struct pool *pool =
		result == CUDA_SUCCESS ? stand_in_for(handle) : NULL;
	if (!pool)
		return result;

	struct pool_ordered_use use;
	pool_read_ordered_use(pool, &use);
	if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
		*(cuuint64_t *)value = use.used_bytes;
	else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
		*(cuuint64_t *)value = use.peak_used_bytes;
	else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
		*(cuuint64_t *)value = reported_reserved_bytes(pool, &use);
	else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
		*(cuuint64_t *)value = use.peak_reserved_bytes;
	return CUDA_SUCCESS;
}

CUresult
route_mempool_set_attribute(CUmemoryPool handle, CUmemPool_attribute attribute,
			    void *value)
{
	CUresult result =
		driver.mempool_set_attribute(handle, attribute, value);
	if (result == CUDA_SUCCESS &&
	    attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
		result = own_limit_note_threshold(handle, *(cuuint64_t *)value);
	struct pool *pool =
		result == CUDA_SUCCESS ? stand_in_for(handle) : NULL;
	if (pool && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
		pool_set_release_threshold(pool, *(cuuint64_t *)value);
	if (pool && (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ||
		     attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH))
		pool_reset_ordered_peak(
			pool, attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH);
	return result;
}

CUresult
route_mempool_set_access(CUmemoryPool handle, const CUmemAccessDesc *access,
			 size_t count)
{
	CUresult result = driver.mempool_set_access(handle, access, count);
	struct pool *pool =
		result == CUDA_SUCCESS ? stand_in_for(handle) : NULL;
	/* Access is never withdrawn: cudaMalloc blocks may share the pages. */
	for (size_t i = 0; pool && i < count && result == CUDA_SUCCESS; i++)
		if (access[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
		    access[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
			result = pool_grant_access(pool, access[i].location.id);
	return result;
}
