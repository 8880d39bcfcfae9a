/*
 * kernels.c: launches, and the calls that nvcc writes into a program. Kernels
 * do not compute, so one module in each context stands for all of them.
 */
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

#define CONFIGURATION_DEPTH 8

struct loaded {
	struct loaded *next;
	unsigned long long context_id;
	CUfunction function;
};

struct configuration {
	dim3 grid;
	dim3 block;
	size_t shared_bytes;
	cudaStream_t stream;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loaded *modules; /* Guarded by lock. Newest first. */

/* A launch's arguments may launch kernels of their own. */
static _Thread_local struct configuration configurations[CONFIGURATION_DEPTH];
static _Thread_local int configuration_count;

static int
find_function_locked(const struct driver *cu, CUfunction *function)
{
	unsigned long long id;
	TRY(cu->CtxGetId(NULL, &id));
	for (struct loaded *loaded = modules; loaded; loaded = loaded->next) {
		if (loaded->context_id == id) {
			*function = loaded->function;
			return cudaSuccess;
		}
	}

	CUmodule module;
	TRY(cu->ModuleLoadData(&module, "simulated kernels"));
	TRY(cu->ModuleGetFunction(function, module, "any"));
	struct loaded *loaded = malloc(sizeof(*loaded));
	if (!loaded)
		return cudaErrorMemoryAllocation;
	*loaded = (struct loaded){modules, id, *function};
	modules = loaded;
	return cudaSuccess;
}

API(cudaGetFuncBySymbol, NEEDS_CONTEXT, (cudaFunction_t *, function),
    (const void *, kernel))
{
	if (!function || !kernel)
		return cudaErrorInvalidDeviceFunction;
	pthread_mutex_lock(&lock);
	int result = find_function_locked(cu, function);
	pthread_mutex_unlock(&lock);
	return result;
}

STREAM_API(cudaLaunchKernel, _ptsz, NEEDS_CONTEXT, (const void *, kernel),
	   (dim3, grid), (dim3, block), (void **, arguments),
	   (size_t, shared_bytes), (cudaStream_t, stream))
{
	CUfunction function = NULL;
	TRY(body_cudaGetFuncBySymbol(cu, &function, kernel));
	int result = cu->LaunchKernel(function, grid.x, grid.y, grid.z, block.x,
				      block.y, block.z, (unsigned)shared_bytes,
				      stream, arguments, NULL);
	return result == CUDA_ERROR_INVALID_VALUE
		       ? cudaErrorInvalidConfiguration
		       : result;
}

STREAM_API(cudaLaunchKernelExC, _ptsz, NEEDS_CONTEXT,
	   (const cudaLaunchConfig_t *, launch), (const void *, kernel),
	   (void **, arguments))
{
	if (!launch)
		return cudaErrorInvalidValue;
	return body_cudaLaunchKernel(cu, kernel, launch->gridDim,
				     launch->blockDim, arguments,
				     launch->dynamicSmemBytes, launch->stream);
}

STREAM_API(cudaLaunchCooperativeKernel, _ptsz, NEEDS_CONTEXT,
	   (const void *, kernel), (dim3, grid), (dim3, block),
	   (void **, arguments), (size_t, shared_bytes), (cudaStream_t, stream))
{
	return body_cudaLaunchKernel(cu, kernel, grid, block, arguments,
				     shared_bytes, stream);
}

/* The rest is declared only in headers that nvcc alone can read. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define LAUNCH_BY_HANDLE(name, per_thread)                                     \
	WRAPPER(export_##name, #name, body_cudaLaunchKernel, NEEDS_CONTEXT,    \
		per_thread, (const void *, kernel), (dim3, grid),              \
		(dim3, block), (void **, arguments), (size_t, shared_bytes),   \
		(cudaStream_t, stream))
/* NOLINTEND(bugprone-macro-parentheses) */
LAUNCH_BY_HANDLE(__cudaLaunchKernel, false)
LAUNCH_BY_HANDLE(__cudaLaunchKernel_ptsz, true)

EXPORTED cudaError_t
__cudaGetKernel(const void **kernel, const void *host_function)
{
	*kernel = host_function;
	return cudaSuccess;
}

EXPORTED unsigned
__cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
			    cudaStream_t stream)
{
	if (configuration_count == CONFIGURATION_DEPTH)
		return runtime_finish(cudaErrorInvalidConfiguration);
	configurations[configuration_count++] =
		(struct configuration){grid, block, shared_bytes, stream};
	return cudaSuccess;
}

EXPORTED cudaError_t
__cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
			   cudaStream_t *stream)
{
	if (!configuration_count)
		return runtime_finish(cudaErrorMissingConfiguration);
	const struct configuration *top =
		&configurations[--configuration_count];
	*grid = top->grid;
	*block = top->block;
	*shared_bytes = top->shared_bytes;
	*stream = top->stream;
	return cudaSuccess;
}

/*
 * Registration runs before main and must not start the driver. Nothing reads
 * what is registered, so the arguments are left out.
 */

EXPORTED void **
__cudaRegisterFatBinary(void)
{
	static void *binary;
	return &binary;
}

EXPORTED void
__cudaRegisterFatBinaryEnd(void)
{
}

EXPORTED void
__cudaUnregisterFatBinary(void)
{
}

EXPORTED void
__cudaRegisterFunction(void)
{
}

EXPORTED void
__cudaRegisterVar(void)
{
}

EXPORTED char
__cudaInitModule(void)
{
	return 1;
}
