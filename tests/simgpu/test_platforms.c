/* What only some machines do, and the memory that the driver itself takes. */
#include "support.h"

static size_t
shown_free(void)
{
	size_t free_bytes;
	size_t total;
	OK(cuMemGetInfo(&free_bytes, &total));
	assert_int_equal(total, GIB);
	return free_bytes;
}

static void
the_page_cache_shows_as_used_but_can_be_had(void)
{
	setenv("SIMGPU_PAGE_CACHE", "1000M", 1);
	start("1G");
	assert_int_equal(shown_free(), 24 * MIB);
	CUdeviceptr block = allocate(GIB);
	assert_int_equal(shown_free(), 0);
	FAILS(cuMemAlloc(&block, 1), OUT_OF_MEMORY);
}

static void
memory_can_spill_beyond_the_total(void)
{
	setenv("SIMGPU_SPILL", "512M", 1);
	start("1G");
	assert_int_equal(shown_free(), GIB);
	CUdeviceptr block = allocate(GIB + PAGE);
	assert_int_equal(shown_free(), 0);
	create(510 * MIB);
	assert_int_equal(simgpu_used_bytes(0), 1536 * MIB);
	FAILS(cuMemAlloc(&block, 1), OUT_OF_MEMORY);
}

static void
unmapping_and_access_can_wait_for_the_device(void)
{
	setenv("SIMGPU_VMM_WAITS", "1", 1);
	start("1G");
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_HELD);
	CUdeviceptr address = reserve(PAGE);
	OK(cuMemsetD8Async(allocate(1), 1, 1, stream));
	OK(cuMemMap(address, PAGE, 0, create(PAGE), 0));
	FAILS(cuStreamQuery(stream), NOT_READY);
	OK(grant(address, PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
	OK(cuStreamQuery(stream));
	OK(cuMemsetD8Async(address, 1, 1, stream));
	OK(cuMemUnmap(address, PAGE));
	OK(cuStreamQuery(stream));
	assert_int_equal(simgpu_wait_call_count(), 2);
}

static void
every_nth_access_is_not_ready(void)
{
	setenv("SIMGPU_NOT_READY", "2", 1);
	start("1G");
	CUdeviceptr address = reserve(PAGE);
	CUmemLocation location = properties_for(0).location;
	unsigned long long flags;
	map(address, PAGE, create(PAGE));
	FAILS(grant(address, PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READ),
	      NOT_READY);
	OK(cuMemGetAccess(&flags, &location, address));
	assert_int_equal(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
	OK(grant(address, PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READ));
	FAILS(grant(address, PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READ),
	      NOT_READY);
}

#if CUDA_VERSION >= 13000
static void
a_pool_can_be_set_by_location(void)
{
	start("1G,1G");
	CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
				     .location = properties_for(0).location};
	CUmemLocation elsewhere = properties_for(1).location;
	CUmemoryPool mine;
	CUmemoryPool got;
	CUmemoryPool fallback;
	CUdeviceptr block;
	OK(cuMemPoolCreate(&mine, &properties));
	FAILS(cuMemSetMemPool(&elsewhere, properties.allocType, mine),
	      INVALID_VALUE);
	FAILS(cuMemSetMemPool(&properties.location,
			      CU_MEM_ALLOCATION_TYPE_MANAGED, mine),
	      INVALID_VALUE);
	OK(cuMemSetMemPool(&properties.location, properties.allocType, mine));
	OK(cuMemAllocAsync(&block, 1, NULL));
	OK(cuPointerGetAttribute(&got, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
				 block));
	assert_ptr_equal(got, mine);
	OK(cuMemGetMemPool(&got, &properties.location, properties.allocType));
	assert_ptr_equal(got, mine);
	OK(cuMemGetDefaultMemPool(&got, &properties.location,
				  properties.allocType));
	OK(cuDeviceGetDefaultMemPool(&fallback, 0));
	assert_ptr_equal(got, fallback);
}
#endif

/* The call fails on a full card, and otherwise takes just that much. */
#define TAKES(call, bytes)                                                     \
	do {                                                                   \
		size_t before = shown_free();                                  \
		CUdeviceptr filler = allocate(before - (bytes) + PAGE);        \
		FAILS(call, OUT_OF_MEMORY);                                    \
		OK(cuMemFree(filler));                                         \
		assert_int_equal(shown_free(), before);                        \
		OK(call);                                                      \
		assert_int_equal(before - shown_free(), bytes);                \
	} while (0)

static void
code_takes_room_as_it_loads(void)
{
	setenv("SIMGPU_LIBRARY_BYTES", "4M", 1);
	setenv("SIMGPU_MODULE_BYTES", "6M", 1);
	setenv("SIMGPU_FUNCTION_BYTES", "8M", 1);
	start("1G");
	CUlibrary library;
	CUmodule module;
	CUmodule loaded;
	CUfunction function;
	CUkernel lazy;
	TAKES(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0),
	      4 * MIB);
	TAKES(cuLibraryGetModule(&loaded, library), 6 * MIB);
	OK(cuLibraryGetKernel(&lazy, library, "a"));
	TAKES(launch((CUfunction)lazy, NULL, 0, 0, 0), 8 * MIB);
	OK(launch((CUfunction)lazy, NULL, 0, 0, 0));
	TAKES(cuModuleLoadData(&module, ""), 6 * MIB);
	TAKES(cuModuleGetFunction(&function, module, "b"), 8 * MIB);
	assert_int_equal(simgpu_used_bytes(0), 32 * MIB);
	OK(cuModuleUnload(module));
	OK(cuLibraryUnload(library));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
contexts_limits_and_graphs_take_room(void)
{
	setenv("SIMGPU_CONTEXT_BYTES", "10M", 1);
	setenv("SIMGPU_GRAPH_BYTES", "4M", 1);
	setenv("SIMGPU_LIMITS_TAKE_MEMORY", "1", 1);
	start("1G");
	CUcontext context;
	CUgraph graph;
	CUgraphExec executables[2];
	OK(cuGraphCreate(&graph, 0));
	TAKES(create_context(&context), 10 * MIB);
	TAKES(cuGraphInstantiate(&executables[0], graph, 0), 4 * MIB);
	TAKES(cuGraphInstantiate(&executables[1], graph, 0), 4 * MIB);
	TAKES(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1024), 216 * MIB);
	TAKES(cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, 4 * MIB), 4 * MIB);
	TAKES(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 8 * MIB), 8 * MIB);
	TAKES(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 12 * MIB), 4 * MIB);
	OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 0));
	OK(cuGraphExecDestroy(executables[0]));
	assert_int_equal(simgpu_used_bytes(0), 40 * MIB);
	OK(cuCtxDestroy(context));
	OK(cuGraphExecDestroy(executables[1]));
	assert_int_equal(simgpu_used_bytes(0), 10 * MIB);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(the_page_cache_shows_as_used_but_can_be_had),
		ISOLATED(memory_can_spill_beyond_the_total),
		ISOLATED(unmapping_and_access_can_wait_for_the_device),
		ISOLATED(every_nth_access_is_not_ready),
#if CUDA_VERSION >= 13000
		ISOLATED(a_pool_can_be_set_by_location),
#endif
		ISOLATED(code_takes_room_as_it_loads),
		ISOLATED(contexts_limits_and_graphs_take_room),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
