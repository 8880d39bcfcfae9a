/* Another preload, which counts the job's fills and forwards them. */
#include <cuda.h>
#include <dlfcn.h>

int forwarder_count;

CUresult
cuMemsetD8(CUdeviceptr address, unsigned char value, size_t count)
{
	forwarder_count++;
	__typeof__(cuMemsetD8) *next = dlsym(RTLD_NEXT, "cuMemsetD8_v2");
	return next(address, value, count);
}
