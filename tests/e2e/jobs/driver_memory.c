/* Calls that take memory inside the driver, on a 1 GiB card that we fill. */
#include "../loader/front_driver.h"
#include "entry_points.h"

static void
cache_all_that_is_free(void)
{

	job_release();
	size_t size_bytes = GIB - simgpu_used_bytes(0);
	for (int i = 0; i < 4; i++) {
		CUdeviceptr block;
		OK(cuMemAlloc(&block, size_bytes));
		OK(cuMemFree(block));
	}
	EQUAL(simgpu_used_bytes(0), GIB);
}

JOB(each_way_to_create_a_context_gets_room)
{
	CUcontext primary = job_enter_primary(0);
	CUcontext context;
	for (int abi = 1; abi <= 4; abi++) {
		cache_all_that_is_free();
		OK(abi == 1   ? CALL(cuCtxCreate, &context, 0, 0)
		   : abi == 2 ? CALL(cuCtxCreate_v2, &context, 0, 0)
		   : abi == 3 ? CALL(cuCtxCreate_v3, &context, NULL, 0, 0, 0)
			      : CALL(cuCtxCreate_v4, &context, NULL, 0, 0));
		OK(cuCtxSetCurrent(primary));
	}
}

JOB(limits_libraries_launches_and_graphs_get_room)
{
	job_enter_primary(0);
	cache_all_that_is_free();
	OK(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 64 * MIB));

	CUlibrary library;
	cache_all_that_is_free();
	OK(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));

	CUkernel kernel;
	CUdeviceptr block;
	uint64_t size_bytes = 16;
	uint64_t seed = 5;
	uint8_t first;
	OK(cuLibraryGetKernel(&kernel, library, SIMGPU_WRITE));
	OK(cuMemAlloc(&block, 2 * MIB));
	cache_all_that_is_free();
	OK(cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, NULL,
			  (void *[]){&block, &size_bytes, &seed}, NULL));
	OK(cuMemcpyDtoH(&first, block, 1));
	EQUAL(first, simgpu_pattern(seed, 0));

	CUgraph graph;
	CUgraphExec executable;
	OK(cuGraphCreate(&graph, 0));
	cache_all_that_is_free();
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
}

/* The argument is "green" for a green one. A neighbour has filled the card. */
JOB(a_first_context_gets_a_neighbours_room)
{
	if (*job_argument)
		job_green_context();
	else
		job_enter_primary(0);
}

JOB(room_is_made_on_a_device_that_is_not_current)
{
	CUlibrary library;
	job_enter_primary(0);
	cache_all_that_is_free();
	job_enter_primary(1);
	OK(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
}

JOB(each_retried_call_gets_room_and_its_arguments)
{
	static const char *const symbols[] = {
#define RETRIED(name, suffix, ...) #name #suffix,
#include "intercept/retried.def"
	};
	job_enter_primary(0);
	for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++) {
		cache_all_that_is_free();
		front_function *function = job_driver_function(symbols[i]);
		OK(function(FRONT_PROBE, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
	}

	/* With nothing left to give, the driver's answer stands. */
	CUdeviceptr block;
	OK(cuMemAlloc(&block, GIB));
	EQUAL(CALL(cuFuncLoad, FRONT_PROBE), CUDA_ERROR_OUT_OF_MEMORY);
}
