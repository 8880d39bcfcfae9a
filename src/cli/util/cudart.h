/* cudart.h: the CUDA runtime, opened when needed so that nothing links to it.
 */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>

/* Each of these has the same signature in CUDA 12 and 13. */
#define CUDART_FUNCTIONS(X)                                                    \
	X(cudaDeviceSynchronize)                                               \
	X(cudaEventCreateWithFlags)                                            \
	X(cudaEventRecord)                                                     \
	X(cudaFree)                                                            \
	X(cudaFreeAsync)                                                       \
	X(cudaGetDeviceCount)                                                  \
	X(cudaGetErrorName)                                                    \
	X(cudaHostAlloc)                                                       \
	X(cudaMalloc)                                                          \
	X(cudaMallocAsync)                                                     \
	X(cudaMemcpyAsync)                                                     \
	X(cudaSetDevice)                                                       \
	X(cudaStreamCreateWithFlags)                                           \
	X(cudaStreamQuery)                                                     \
	X(cudaStreamWaitEvent)

struct cudart {
#define CUDART_MEMBER(name) __typeof__(name) *(name);
	CUDART_FUNCTIONS(CUDART_MEMBER)
#undef CUDART_MEMBER
	int device_count;
};

/*
 * Opens the runtime at `path`, or if that is NULL the newest one that works
 * with the driver. On failure, says why in `reason`.
 */
bool cudart_open(struct cudart *cudart, const char *path, char *reason,
		 size_t reason_size);
