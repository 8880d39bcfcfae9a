/* functions.c: what may be asked about a kernel. All kernels are alike. */
#include <string.h>

#include "runtime.h"

#define THREADS_PER_MULTIPROCESSOR 2048
#define BLOCKS_PER_MULTIPROCESSOR 32

API(cudaFuncGetAttributes, NEEDS_CONTEXT, (struct cudaFuncAttributes *, answer),
    (const void *, kernel))
{
	if (!answer || !kernel)
		return cudaErrorInvalidValue;
	memset(answer, 0, sizeof(*answer));
	answer->maxThreadsPerBlock = 1024;
	answer->numRegs = 32;
	answer->ptxVersion = answer->binaryVersion = 80;
	answer->maxDynamicSharedSizeBytes = 48 * 1024;
	return cudaSuccess;
}

API(cudaFuncSetAttribute, NEEDS_CONTEXT, (const void *, kernel),
    (enum cudaFuncAttribute, attribute), (int, value))
{
	(void)attribute;
	(void)value;
	return kernel ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

API(cudaOccupancyMaxActiveBlocksPerMultiprocessor, NEEDS_CONTEXT,
    (int *, blocks), (const void *, kernel), (int, threads),
    (size_t, shared_bytes))
{
	(void)shared_bytes;
	if (!blocks || !kernel || threads < 1)
		return cudaErrorInvalidValue;
	*blocks = THREADS_PER_MULTIPROCESSOR / threads;
	if (*blocks > BLOCKS_PER_MULTIPROCESSOR)
		*blocks = BLOCKS_PER_MULTIPROCESSOR;
	return cudaSuccess;
}

API(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, NEEDS_CONTEXT,
    (int *, blocks), (const void *, kernel), (int, threads),
    (size_t, shared_bytes), (unsigned, flags))
{
	(void)flags;
	return body_cudaOccupancyMaxActiveBlocksPerMultiprocessor(
		cu, blocks, kernel, threads, shared_bytes);
}
