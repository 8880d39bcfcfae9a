/*
 * A broken allocator on top of the simulated runtime, to show that a replay's
 * checks can fail. The variable FAULT chooses what it does wrong.
 */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static char *previous;
static void *freed;

static bool
fault_is(const char *name)
{
	const char *fault = getenv("FAULT");
	return fault && strcmp(fault, name) == 0;
}

cudaError_t
cudaMalloc(void **devPtr, size_t size)
{
	cudaError_t error = REAL(cudaMalloc)(devPtr, size);
	char *earlier = previous;

	previous = *devPtr;
	if (!earlier)
		return error;
	/* The second allocation goes wrong. */
	if (fault_is("overlap"))
		*devPtr = earlier + 512;
	if (fault_is("misalign"))
		*devPtr = previous + 256;
	if (fault_is("crash"))
		raise(SIGSEGV);
	if (fault_is("scribble"))
		return cudaMemset(earlier, 0, 8);
	return fault_is("error") ? cudaErrorInvalidValue : error;
}

cudaError_t
cudaFreeAsync(void *devPtr, cudaStream_t hStream)
{
	if (!fault_is("early_reuse"))
		return REAL(cudaFreeAsync)(devPtr, hStream);
	freed = devPtr;
	return cudaSuccess;
}

cudaError_t
cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream)
{
	if (!freed)
		return REAL(cudaMallocAsync)(devPtr, size, hStream);
	/* Right on the stream that freed it, and too early on any other. */
	*devPtr = freed;
	freed = NULL;
	return cudaSuccess;
}
