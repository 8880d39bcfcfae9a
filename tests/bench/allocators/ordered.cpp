/* The stream-ordered calls: the driver's, or vrampool's under the preload. */
#include "allocator.h"
#include "support.h"

void
allocator_start()
{
	/* As the frameworks do, so that the driver's pool keeps its memory. */
	cudaMemPool_t pool;
	uint64_t threshold_bytes = UINT64_MAX;
	check(cudaDeviceGetDefaultMemPool(&pool, 0),
	      "cudaDeviceGetDefaultMemPool");
	check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold,
				      &threshold_bytes),
	      "cudaMemPoolSetAttribute");
}

void *
allocator_take(size_t bytes, cudaStream_t stream)
{
	void *block;
	if (!fits(cudaMallocAsync(&block, bytes, stream), "cudaMallocAsync"))
		return nullptr;
	return block;
}

void
allocator_give(void *block, size_t, cudaStream_t stream)
{
	check(cudaFreeAsync(block, stream), "cudaFreeAsync");
}
