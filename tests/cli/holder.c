/* A library that allocates, so that a test's job can have several holders. */
#include <cuda_runtime_api.h>

void *holder_take(size_t size_bytes);
void holder_give(void *block);

void *
holder_take(size_t size_bytes)
{
	void *block = NULL;
	return cudaMalloc(&block, size_bytes) == cudaSuccess ? block : NULL;
}

void
holder_give(void *block)
{
	cudaFree(block);
}
