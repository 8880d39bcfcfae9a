/* future.c: ways to device memory that vrampool does not know. */
#include "future.h"

#include <string.h>

#include "../future_calls.h"
#include "../simgpu.h"

int
cuFutureRead(void *to, uint64_t from, size_t size_bytes, void (*first)(void))
{
	if (first)
		first();
	return cuMemcpyDtoH(to, from, size_bytes);
}

CUresult
simgpu_fill_unseen(CUdeviceptr address, uint8_t value, size_t size_bytes)
{
	CUresult result = cuMemsetD8(address, value, size_bytes);
	return result == CUDA_SUCCESS ? cuCtxSynchronize() : result;
}

void *
future_find(const char *name)
{
	static const struct {
		const char *name;
		void *function;
	} calls[] = {
		{"cuFutureRead", (void *)cuFutureRead},
		{"cuFutureWords", (void *)cuFutureWords},
		{"cuFutureFloats", (void *)cuFutureFloats},
		{"cuFutureBlocks", (void *)cuFutureBlocks},
		{"cuFutureResult", (void *)cuFutureResult},
	};
	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++)
		if (strcmp(calls[i].name, name) == 0)
			return calls[i].function;
	return NULL;
}
