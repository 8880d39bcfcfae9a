/* A plug-in that reads device memory, built for each way to the driver. */
#include <cuda.h>
#include <dlfcn.h>

#include "simgpu/future_calls.h"

int unseen_read(void *to, CUdeviceptr from, size_t size_bytes);

int
unseen_read(void *to, CUdeviceptr from, size_t size_bytes)
{
#if defined(USES_FUTURE)
	return cuFutureRead(to, from, size_bytes, NULL);
#elif defined(USES_LOOKUP)
	__typeof__(cuMemcpyDtoH) *copy =
		dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoH_v2");
	return copy(to, from, size_bytes);
#else
	return cuMemcpyDtoH(to, from, size_bytes);
#endif
}
