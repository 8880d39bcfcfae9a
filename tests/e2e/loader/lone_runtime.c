/* A runtime with no versions and no driver: an 8 GiB card that is a counter. */
#include <cuda_runtime_api.h>
#include <stdint.h>

static size_t used_bytes;

cudaError_t
cudaMalloc(void **devPtr, size_t size)
{
	used_bytes += size;
	*devPtr = (void *)(used_bytes << 16 | size >> 20);
	return cudaSuccess;
}

cudaError_t
cudaFree(void *devPtr)
{
	used_bytes -= ((uintptr_t)devPtr & 0xffff) << 20;
	return cudaSuccess;
}

cudaError_t
cudaMemGetInfo(size_t *free, size_t *total)
{
	*total = (size_t)8 << 30;
	*free = *total - used_bytes;
	return cudaSuccess;
}
