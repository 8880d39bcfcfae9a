/* cudaMalloc and cudaFree: the driver's, or vrampool's under the preload. */
#include "allocator.h"
#include "support.h"

void
allocator_start()
{
}

void *
allocator_take(size_t bytes, cudaStream_t)
{
	void *block;
	return fits(cudaMalloc(&block, bytes), "cudaMalloc") ? block : nullptr;
}

void
allocator_give(void *block, size_t, cudaStream_t)
{
	check(cudaFree(block), "cudaFree");
}
