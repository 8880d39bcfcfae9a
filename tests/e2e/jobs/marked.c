#include "marked.h"

#include <pthread.h>

#define MARK_BYTES 256
#define STRIDE_BYTES (2 * MIB)

static CUlibrary library;

static void
load_library(void)
{
	OK(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
}

CUresult
marked_launch(const char *kernel, uint64_t first, uint64_t second,
	      uint64_t third, CUstream stream)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_library);
	CUkernel function;
	CUresult result = cuLibraryGetKernel(&function, library, kernel);
	if (result != CUDA_SUCCESS)
		return result;
	return cuLaunchKernel((CUfunction)function, 1, 1, 1, 1, 1, 1, 0, stream,
			      (void *[]){&first, &second, &third}, NULL);
}

static size_t
mark_count(size_t size_bytes)
{
	CHECK(size_bytes >= 2 * (size_t)MARK_BYTES);
	return (size_bytes - 2 * (size_t)MARK_BYTES) / STRIDE_BYTES + 2;
}

static uint64_t
mark_address(const void *block, size_t size_bytes, size_t index)
{
	return (uintptr_t)block +
	       min_u64(index * STRIDE_BYTES, size_bytes - MARK_BYTES);
}

void
marked_write(void *block, size_t size_bytes, uint64_t seed)
{
	for (size_t i = 0; i < mark_count(size_bytes); i++)
		OK(marked_launch(SIMGPU_WRITE,
				 mark_address(block, size_bytes, i), MARK_BYTES,
				 seed + i, NULL));
	OK(cuStreamSynchronize(NULL));
}

void
marked_expect(const void *block, size_t size_bytes, uint64_t seed)
{
	for (size_t i = 0; i < mark_count(size_bytes); i++) {
		uint8_t mark[MARK_BYTES];
		OK(cuMemcpyDtoH(mark, mark_address(block, size_bytes, i),
				MARK_BYTES));
		for (size_t at = 0; at < MARK_BYTES; at++)
			EQUAL(mark[at], simgpu_pattern(seed + i, at));
	}
}
