/* Kernels that touch memory, and the modules and libraries that hold them. */
#include "support.h"

#define SEED 7

/* void scale(int, float *, long) */
#define SCALE "_Z5scaleiPfl"
/* void each<char>(int, std::array<char *, 2>) */
#define EACH "_Z4eachIcEviSt5arrayIPT_Lm2EE"

static uint64_t
expected_sum(uint64_t size, uint8_t added)
{
	uint64_t sum = 0;
	for (uint64_t i = 0; i < size; i++)
		sum = simgpu_checksum_step(
			sum, (uint8_t)(simgpu_pattern(SEED, i) + added));
	return sum;
}

static uint64_t
read_word(CUdeviceptr address)
{
	uint64_t word;
	OK(cuMemcpyDtoH(&word, address, sizeof(word)));
	return word;
}

/* The middle one of three pages is absent. */
static CUdeviceptr
range_with_a_hole(void)
{
	CUdeviceptr range = reserve(3 * PAGE);
	map(range, PAGE, create(PAGE));
	map(range + 2 * PAGE, PAGE, create(PAGE));
	return range;
}

static void
assert_faults(CUstream stream, const char *text)
{
	watch_stderr();
	CUresult result = cuStreamSynchronize(stream);
	assert_stderr_has(text);
	FAILS(result, ILLEGAL_ADDRESS);
}

static void
test_kernels_compute_in_stream_order(void)
{
	start("1G");
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_HELD);
	CUdeviceptr block = reserve(2 * PAGE);
	map(block, PAGE, create(PAGE));
	map(block + PAGE, PAGE, create(PAGE));
	CUdeviceptr sums = allocate(24);
	uint64_t size = PAGE + 12345;
	OK(cuMemcpyHtoD(sums + 16, &block, sizeof(block)));

	OK(launch(kernel(SIMGPU_WRITE), stream, block, size, SEED));
	OK(launch(kernel(SIMGPU_CHECKSUM), stream, block, size, sums));
	OK(launch(kernel(SIMGPU_ADD), stream, block, size, 3));
	OK(launch(kernel(SIMGPU_FOLLOW), stream, sums + 16, size, sums + 8));
	assert_int_equal(peek(block), 0xa5);
	OK(cuStreamSynchronize(stream));
	assert_int_equal(read_word(sums), expected_sum(size, 0));
	assert_int_equal(read_word(sums + 8), expected_sum(size, 3));
	assert_int_equal(peek(block + size), 0xa5);
}

static void
a_test_kernel_faults_in_the_middle_of_its_range(void)
{
	start("1G");
	OK(launch(kernel(SIMGPU_WRITE), NULL, range_with_a_hole(), 3 * PAGE,
		  0));
	assert_faults(NULL, "the kernel simgpu_write on device 0 writes");
}

static void
a_kernel_needs_peer_access(void)
{
	CUcontext owner = start("1G,1G");
	CUdeviceptr block = allocate(PAGE);
	enter(1);
	OK(cuCtxEnablePeerAccess(owner, 0));
	OK(launch(kernel(SIMGPU_ADD), NULL, block, 1, 1));
	OK(cuStreamSynchronize(NULL));
	OK(cuCtxDisablePeerAccess(owner));
	OK(launch(kernel(SIMGPU_ADD), NULL, block, 1, 1));
	assert_faults(NULL, "it has no access to");
}

static void
assert_launch_faults(CUfunction function, void **arguments, void **extra)
{
	watch_stderr();
	CUresult result = cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL,
					 arguments, extra);
	assert_stderr_has("which is not mapped when the work is queued");
	FAILS(result, ILLEGAL_ADDRESS);
	FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

static void
a_stand_in_faults_on_an_absent_page(void)
{
	start("1G");
	CUdeviceptr range = range_with_a_hole();
	uint64_t absent = range + PAGE + 64;
	/* A null pointer is passed over, and so is any number. */
	OK(launch(kernel(SCALE), NULL, 1, 0, 1));
	OK(launch(kernel(SCALE), NULL, absent, range, absent));
	OK(cuCtxSynchronize());
	assert_int_equal(peek(range), 0xa5);
	assert_launch_faults(kernel(SCALE), (void *[]){&range, &absent, &range},
			     NULL);
}

static void
a_stand_in_looks_into_an_array_of_pointers(void)
{
	start("1G");
	CUdeviceptr range = range_with_a_hole();
	uint64_t pointers[] = {range, range + 2 * PAGE, range + PAGE};
	void *arguments[] = {&(int){1}, pointers};
	OK(cuLaunchKernel(kernel(EACH), 1, 1, 1, 1, 1, 1, 0, NULL, arguments,
			  NULL));
	pointers[1] = pointers[2];
	assert_launch_faults(kernel(EACH), arguments, NULL);
}

static void
ptx_declares_the_pointers_of_a_c_kernel(void)
{
	start("1G");
	CUmodule module;
	CUfunction function;
	OK(cuModuleLoadData(&module, ".visible .entry fused(\n"
				     "\t.param .u32 count,\n"
				     "\t.param .u64 .ptr .global out\n)\n{}"));
	OK(cuModuleGetFunction(&function, module, "fused"));
	CUdeviceptr range = range_with_a_hole();
	uint64_t absent = range + PAGE;
	OK(launch(function, NULL, absent, range, absent));
	assert_launch_faults(function, (void *[]){&range, &absent}, NULL);
}

static void
a_packed_buffer_is_read_whole(void)
{
	start("1G");
	uint64_t words[] = {5, range_with_a_hole() + PAGE};
	size_t size = sizeof(words);
	void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, words,
			 CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
			 CU_LAUNCH_PARAM_END};
	assert_launch_faults(kernel("unknown"), NULL, extra);
}

static void
a_stand_in_faults_on_a_page_that_went_while_it_was_queued(void)
{
	start("1G");
	CUdeviceptr range = range_with_a_hole();
	OK(launch(kernel(SCALE), NULL, 1, range, 1));
	OK(cuMemUnmap(range, PAGE));
	assert_faults(NULL, "which is not mapped when the work runs");
}

static void
a_page_that_came_back_in_time_faults_too(void)
{
	start("1G");
	CUdeviceptr range = range_with_a_hole();
	OK(launch(kernel(SCALE), NULL, 1, range, 1));
	OK(cuMemUnmap(range, PAGE));
	map(range, PAGE, create(PAGE));
	assert_faults(NULL, "has been mapped anew");
}

static void
a_captured_kernel_keeps_its_arguments(void)
{
	start("1G");
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	CUdeviceptr range = range_with_a_hole();
	CUfunction add = kernel(SIMGPU_ADD);
	CUfunction scale = kernel(SCALE);
	CUgraph graph;
	CUgraphExec executable;
	OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	OK(launch(add, stream, range, 1, 2));
	OK(launch(scale, stream, 1, range + PAGE, 1));
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	OK(cuGraphDestroy(graph));

	/* The page has to be there for each replay, and only then. */
	map(range + PAGE, PAGE, create(PAGE));
	OK(cuGraphLaunch(executable, stream));
	OK(cuGraphLaunch(executable, stream));
	OK(cuStreamSynchronize(stream));
	assert_int_equal(peek(range), 0xa5 + 4);
	OK(cuMemUnmap(range + PAGE, PAGE));
	OK(cuGraphLaunch(executable, stream));
	assert_faults(stream, "the kernel " SCALE);
}

static void
a_graph_is_built_from_fills_copies_and_kernels(void)
{
	CUcontext context = start("1G");
	CUdeviceptr from = allocate(16);
	CUdeviceptr to = allocate(16);
	CUDA_MEMSET_NODE_PARAMS fill = {
		.dst = from,
		.value = 0x0201,
		.elementSize = 2,
		.width = 8,
		.height = 1,
	};
	CUDA_MEMCPY3D copy = {
		.srcMemoryType = CU_MEMORYTYPE_DEVICE,
		.srcDevice = from,
		.srcXInBytes = 1,
		.dstMemoryType = CU_MEMORYTYPE_DEVICE,
		.dstDevice = to,
		.WidthInBytes = 4,
		.Height = 1,
		.Depth = 1,
	};
	uint64_t amount = 10;
	CUDA_KERNEL_NODE_PARAMS add = {
		.func = kernel(SIMGPU_ADD),
		.gridDimX = 1,
		.gridDimY = 1,
		.gridDimZ = 1,
		.blockDimX = 1,
		.blockDimY = 1,
		.blockDimZ = 1,
		.kernelParams = (void *[]){&to, &(uint64_t){4}, &amount},
	};
	CUgraph graph;
	CUgraphNode nodes[4];
	CUgraphExec executable;
	OK(cuGraphCreate(&graph, 0));
	OK(cuGraphAddMemsetNode(&nodes[0], graph, NULL, 0, &fill, context));
	OK(cuGraphAddMemcpyNode(&nodes[1], graph, &nodes[0], 1, &copy,
				context));
	OK(cuGraphAddKernelNode(&nodes[2], graph, &nodes[1], 1, &add));
	amount = 99;
	add.blockDimX = 2048;
	FAILS(cuGraphAddKernelNode(&nodes[3], graph, NULL, 0, &add),
	      INVALID_VALUE);
	fill.width = 9;
	FAILS(cuGraphAddMemsetNode(&nodes[3], graph, NULL, 0, &fill, context),
	      INVALID_VALUE);

	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	assert_int_equal(peek(to), 0xa5);
	OK(cuGraphLaunch(executable, NULL));
	assert_int_equal(read_word(to), UINT64_C(0xa5a5a5a50b0c0b0c));
}

static void
a_library_takes_room_at_its_first_use_in_each_context(void)
{
	start("64M,64M");
	CUlibrary library;
	CUkernel add;
	CUfunction function;
	CUmodule module;
	CUdeviceptr all = allocate(62 * MIB);
	CUdeviceptr rest = allocate(2 * MIB);
	OK(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
	OK(cuLibraryGetKernel(&add, library, SIMGPU_ADD));
	FAILS(cuKernelGetFunction(&function, add), OUT_OF_MEMORY);
	FAILS(cuLibraryGetModule(&module, library), OUT_OF_MEMORY);
	FAILS(launch((CUfunction)add, NULL, all, 1, 1), OUT_OF_MEMORY);

	OK(cuMemFree(rest));
	OK(launch((CUfunction)add, NULL, all, 1, 1));
	assert_int_equal(peek(all), 0xa6);
	OK(cuKernelGetFunction(&function, add));
	OK(cuLibraryGetModule(&module, library));
	FAILS(cuModuleUnload(module), NOT_PERMITTED);
	assert_int_equal(simgpu_used_bytes(0), 64 * MIB);
	assert_int_equal(simgpu_used_bytes(1), 0);

	enter(1);
	FAILS(launch(function, NULL, 0, 0, 0), INVALID_HANDLE);
	OK(cuKernelGetFunction(&function, add));
	assert_int_equal(simgpu_used_bytes(1), PAGE);
	OK(cuLibraryUnload(library));
	assert_int_equal(simgpu_used_bytes(0), 62 * MIB);
	assert_int_equal(simgpu_used_bytes(1), 0);
	FAILS(cuKernelGetFunction(&function, add), INVALID_HANDLE);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(test_kernels_compute_in_stream_order),
		ISOLATED(a_test_kernel_faults_in_the_middle_of_its_range),
		ISOLATED(a_kernel_needs_peer_access),
		ISOLATED(a_stand_in_faults_on_an_absent_page),
		ISOLATED(a_stand_in_looks_into_an_array_of_pointers),
		ISOLATED(ptx_declares_the_pointers_of_a_c_kernel),
		ISOLATED(a_packed_buffer_is_read_whole),
		ISOLATED(
			a_stand_in_faults_on_a_page_that_went_while_it_was_queued),
		ISOLATED(a_page_that_came_back_in_time_faults_too),
		ISOLATED(a_captured_kernel_keeps_its_arguments),
		ISOLATED(a_graph_is_built_from_fills_copies_and_kernels),
		ISOLATED(a_library_takes_room_at_its_first_use_in_each_context),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
