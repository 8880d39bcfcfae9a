#include "operands.h"

#include <pthread.h>

#include "../client/table.h"

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static CUlibrary library;

static void
load(void)
{
	if (table_load())
		table_get(false)->LibraryLoadData(&library, "simulated math",
						  NULL, NULL, 0, NULL, NULL, 0);
}

static int
launch(const char *name, CUstream stream, void **extra)
{
	const struct driver *cu = table_get(false);
	CUkernel kernel;
	CUfunction function;
	TRY(cu->LibraryGetKernel(&kernel, library, name));
	TRY(cu->KernelGetFunction(&function, kernel));
	return cu->LaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL,
				extra);
}

bool
operands_touch(const char *name, void *stream, const void *const *operands,
	       size_t count)
{
	size_t size = count * sizeof(*operands);
	void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)operands,
			 CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
			 CU_LAUNCH_PARAM_END};
	pthread_once(&loaded, load);
	return library && launch(name, stream, extra) == CUDA_SUCCESS;
}
