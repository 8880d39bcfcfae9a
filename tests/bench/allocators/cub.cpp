/* CUB's CachingDeviceAllocator. */
#include <cuda_runtime.h>

#include <cub/util_allocator.cuh>

#include "allocator.h"
#include "support.h"

/*
 * Powers of two from 512 bytes, and no limit on the cache. Its defaults cache
 * only 6 MiB, and would send much of any workload here to cudaMalloc.
 */
constexpr unsigned BIN_GROWTH = 2;
constexpr unsigned SMALLEST_BIN = 9;

static cub::CachingDeviceAllocator cache(BIN_GROWTH, SMALLEST_BIN);

void
allocator_start()
{
}

void *
allocator_take(size_t bytes, cudaStream_t stream)
{
	void *block;
	if (!fits(cache.DeviceAllocate(&block, bytes, stream),
		  "DeviceAllocate"))
		return nullptr;
	return block;
}

void
allocator_give(void *block, size_t, cudaStream_t)
{
	check(cache.DeviceFree(block), "DeviceFree");
}
