/* An RTLD_LOCAL plug-in, built for each runtime major and for the driver. */
#include <cuda.h>
#include <dlfcn.h>

#ifdef USES_RUNTIME
#include <cuda_runtime_api.h>
#endif

int plugin_alloc(size_t size_bytes);

#ifdef USES_RUNTIME
/* The last error is kept by each runtime, so it shows which one was called. */
int
plugin_alloc(size_t size_bytes)
{
	void *block;
	cudaError_t error = cudaMalloc(&block, size_bytes);
	return error == cudaGetLastError() ? (int)error : -1;
}
#else
int
plugin_alloc(size_t size_bytes)
{
	CUcontext context;
	CUdeviceptr block;
	CUresult (*alloc)(CUdeviceptr *, size_t) =
		dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
	if (!alloc || !dlsym(RTLD_DEFAULT, "cuDeviceGetName") || cuInit(0) ||
	    cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
		return -1;
	return (int)alloc(&block, size_bytes);
}

CUdeviceptr plugin_alloc_from(CUmemoryPool pool, CUstream stream,
			      size_t size_bytes);

/* Returns 0 if it is refused. */
CUdeviceptr
plugin_alloc_from(CUmemoryPool pool, CUstream stream, size_t size_bytes)
{
	CUdeviceptr block = 0;
	cuMemAllocFromPoolAsync(&block, size_bytes, pool, stream);
	return block;
}
#endif
