/* kernels.c: launches, and the calls that nvcc writes for them. */
#include "registry.h"

#define CONFIGURATION_DEPTH 8

struct configuration {
	dim3 grid;
	dim3 block;
	size_t shared_bytes;
	cudaStream_t stream;
};

/* A launch's arguments may launch kernels of their own. */
static _Thread_local struct configuration configurations[CONFIGURATION_DEPTH];
static _Thread_local int configuration_count;

API(cudaGetFuncBySymbol, NEEDS_CONTEXT, (cudaFunction_t *, function),
    (const void *, kernel))
{
	return function ? registry_find(cu, kernel, function)
			: cudaErrorInvalidDeviceFunction;
}

STREAM_API(cudaLaunchKernel, _ptsz, NEEDS_CONTEXT, (const void *, kernel),
	   (dim3, grid), (dim3, block), (void **, arguments),
	   (size_t, shared_bytes), (cudaStream_t, stream))
{
	CUfunction function = NULL;
	TRY(registry_find(cu, kernel, &function));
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

#if CUDART_VERSION >= 12080
API(cudaLibraryLoadData, NEEDS_DRIVER, (cudaLibrary_t *, library),
    (const void *, image), (enum cudaJitOption *, jit_options),
    (void **, jit_values), (unsigned, jit_count),
    (enum cudaLibraryOption *, options), (void **, values), (unsigned, count))
{
	return cu->LibraryLoadData(library, image, (CUjit_option *)jit_options,
				   jit_values, jit_count,
				   (CUlibraryOption *)options, values, count);
}

API(cudaLibraryLoadFromFile, NEEDS_DRIVER, (cudaLibrary_t *, library),
    (const char *, path), (enum cudaJitOption *, jit_options),
    (void **, jit_values), (unsigned, jit_count),
    (enum cudaLibraryOption *, options), (void **, values), (unsigned, count))
{
	return cu->LibraryLoadFromFile(
		library, path, (CUjit_option *)jit_options, jit_values,
		jit_count, (CUlibraryOption *)options, values, count);
}

API(cudaLibraryUnload, NEEDS_DRIVER, (cudaLibrary_t, library))
{
	return cu->LibraryUnload(library);
}

API(cudaLibraryGetKernel, NEEDS_DRIVER, (cudaKernel_t *, kernel),
    (cudaLibrary_t, library), (const char *, name))
{
	return cu->LibraryGetKernel(kernel, library, name);
}

API(cudaLibraryGetGlobal, NEEDS_CONTEXT, (void **, pointer), (size_t *, size),
    (cudaLibrary_t, library), (const char *, name))
{
	return cu->LibraryGetGlobal((CUdeviceptr *)pointer, size, library,
				    name);
}
#endif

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
