/* The runtime. This is built once for each major version. */
#include "support.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#define RETURNS(call, error) assert_int_equal(call, cudaError##error)

cudaError_t cudaMemsetAsync_ptsz(void *to, int value, size_t size,
				 cudaStream_t stream);

static void
it_starts_lazily_on_the_primary_context(void)
{
	int version;
	OK(cudaRuntimeGetVersion(&version));
	assert_int_equal(version, CUDART_VERSION);
	assert_int_equal(simgpu_call_count("cuGetProcAddress"), 0);
	unsigned flags;
	int active;
	struct cudaDeviceProp properties;
	OK(cudaGetDeviceProperties(&properties, 0));
	assert_int_equal(properties.totalGlobalMem, 24 * GIB);
	assert_int_equal(properties.warpSize, 32);
	assert_int_equal(properties.sharedMemPerBlock, 48 * 1024);
	OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
	assert_false(active);
	OK(cudaFree(NULL));
	OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
	assert_true(active);

	void *pointer = &pointer;
	OK(cudaMalloc(&pointer, 0));
	assert_null(pointer);
	RETURNS(cudaMalloc(NULL, 1), InvalidValue);
}

static void
its_symbols_carry_its_version(void)
{
	char node[32];
	snprintf(node, sizeof(node), "libcudart.so.%d", CUDART_VERSION / 1000);
	void *library = dlopen(node, RTLD_NOW | RTLD_NOLOAD);
	assert_non_null(library);
	assert_non_null(dlvsym(library, "cudaMalloc", node));
	/* The lookup would reach a driver that it depended on. */
	assert_null(dlsym(library, "cuInit"));
}

static void *
check_fresh_thread(void *unused)
{
	int device;
	OK(cudaGetLastError());
	OK(cudaGetDevice(&device));
	assert_int_equal(device, 0);
	return unused;
}

static void
errors_and_devices_are_per_thread(void)
{
	setenv("SIMGPU_CARDS", "1G,8M", 1);
	void *pointer;
	pthread_t thread;
	RETURNS(cudaSetDevice(2), InvalidDevice);
	OK(cudaSetDevice(1));
	RETURNS(cudaMalloc(&pointer, GIB), MemoryAllocation);
	OK(cudaMalloc(&pointer, PAGE));
	assert_int_equal(simgpu_used_bytes(1), PAGE);
	OK(pthread_create(&thread, NULL, check_fresh_thread, NULL));
	OK(pthread_join(thread, NULL));
	assert_string_equal(cudaGetErrorName(cudaPeekAtLastError()),
			    "cudaErrorMemoryAllocation");
	RETURNS(cudaGetLastError(), MemoryAllocation);
	OK(cudaGetLastError());
}

static void
it_recovers_from_any_reset(void)
{
	void *pointer;
	OK(cudaMalloc(&pointer, PAGE));
	OK(cudaDeviceReset());
	assert_int_equal(simgpu_used_bytes(0), 0);
	OK(cudaMalloc(&pointer, PAGE));
	OK(cuDevicePrimaryCtxReset(0));
	OK(cudaMalloc(&pointer, PAGE));
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuDevicePrimaryCtxRelease(0));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
per_thread_forms_use_the_threads_stream(void)
{
	void *pointer;
	OK(cudaMalloc(&pointer, 1));
	OK(simgpu_set_pace(CU_STREAM_PER_THREAD, SIMGPU_HELD));
	OK(cudaMemsetAsync(pointer, 1, 1, NULL));
	OK(cudaStreamQuery(cudaStreamPerThread));
	OK(cudaMemsetAsync_ptsz(pointer, 2, 1, NULL));
	RETURNS(cudaStreamQuery(cudaStreamPerThread), NotReady);
	OK(cudaGetLastError());
}

static enum cudaMemoryType
type_of(const void *pointer)
{
	struct cudaPointerAttributes attributes;
	OK(cudaPointerGetAttributes(&attributes, pointer));
	return attributes.type;
}

static void
every_kind_of_memory_is_reachable(void)
{
	char rows[2][3] = {"ab", "cd"};
	char *pitched;
	char *pinned;
	char *managed;
	size_t pitch;
	OK(cudaMallocPitch((void **)&pitched, &pitch, 3, 2));
	OK(cudaMallocHost((void **)&pinned, 3));
	OK(cudaMallocManaged((void **)&managed, 3, cudaMemAttachGlobal));
	OK(cudaMemcpy2D(pitched, pitch, rows, 3, 3, 2, cudaMemcpyHostToDevice));
	OK(cudaMemcpy(pinned, pitched + pitch, 3, cudaMemcpyDefault));
	OK(cudaMemcpy(managed, pinned, 3, cudaMemcpyDefault));
	assert_string_equal(managed, "cd");
	assert_int_equal(type_of(pitched), cudaMemoryTypeDevice);
	assert_int_equal(type_of(pinned), cudaMemoryTypeHost);
	assert_int_equal(type_of(managed), cudaMemoryTypeManaged);
	assert_int_equal(type_of(rows), cudaMemoryTypeUnregistered);
	RETURNS(cudaFree(pinned), InvalidValue);
	OK(cudaFreeHost(pinned));
	OK(cudaFree(managed));
	OK(cudaFree(pitched));

	struct cudaChannelFormatDesc channels = {32, 32, 0, 0,
						 cudaChannelFormatKindFloat};
	cudaArray_t array;
	OK(cudaMallocArray(&array, &channels, 1024, 1024, 0));
	assert_int_equal(simgpu_used_bytes(0), 8 * MIB);
}

#if CUDART_VERSION >= 12080
static void
it_builds_a_graph_from_a_librarys_kernel(void)
{
	unsigned char *block;
	cudaLibrary_t library;
	cudaKernel_t add;
	OK(cudaMalloc((void **)&block, 8));
	OK(cudaLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
	OK(cudaLibraryGetKernel(&add, library, SIMGPU_ADD));
	struct cudaMemsetParams fill = {
		.dst = block,
		.value = 1,
		.elementSize = 1,
		.width = 4,
		.height = 1,
	};
	struct cudaKernelNodeParams launch_add = {
		.func = add,
		.gridDim = {1, 1, 1},
		.blockDim = {1, 1, 1},
		.kernelParams =
			(void *[]){&block, &(uint64_t){2}, &(uint64_t){5}},
	};
	cudaGraph_t graph;
	cudaGraphNode_t nodes[3];
	cudaGraphExec_t executable;
	OK(cudaGraphCreate(&graph, 0));
	OK(cudaGraphAddMemsetNode(&nodes[0], graph, NULL, 0, &fill));
	OK(cudaGraphAddKernelNode(&nodes[1], graph, &nodes[0], 1, &launch_add));
	OK(cudaGraphAddMemcpyNode1D(&nodes[2], graph, &nodes[1], 1, block + 4,
				    block, 4, cudaMemcpyDeviceToDevice));
	OK(cudaGraphInstantiate(&executable, graph, 0));
	OK(cudaGraphLaunch(executable, NULL));
	unsigned char bytes[8];
	OK(cudaMemcpy(bytes, block, 8, cudaMemcpyDefault));
	assert_memory_equal(bytes, "\6\6\1\1\6\6\1\1", 8);
}
#endif

static void
it_works_on_an_older_driver(void)
{
	setenv("SIMGPU_DRIVER_VERSION", "12040", 1);
	void *pointer;
	OK(cudaMallocAsync(&pointer, 1, NULL));
	OK(cudaDeviceSynchronize());
	enum cudaDriverEntryPointQueryResult status;
	OK(cudaGetDriverEntryPointByVersion("cuMemCreate", &pointer, 12000, 0,
					    &status));
	assert_ptr_equal(pointer, cuMemCreate);
}

static void
start_in_child(void)
{
	RETURNS(cudaFree(NULL), InitializationError);
	RETURNS(cudaSetDevice(0), InitializationError);
}

static void
a_forked_child_is_refused(void)
{
	OK(cudaFree(NULL));
	join(spawn(start_in_child));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(it_starts_lazily_on_the_primary_context),
		ISOLATED(its_symbols_carry_its_version),
		ISOLATED(errors_and_devices_are_per_thread),
		ISOLATED(it_recovers_from_any_reset),
		ISOLATED(per_thread_forms_use_the_threads_stream),
		ISOLATED(every_kind_of_memory_is_reachable),
#if CUDART_VERSION >= 12080
		ISOLATED(it_builds_a_graph_from_a_librarys_kernel),
#endif
		ISOLATED(it_works_on_an_older_driver),
		ISOLATED(a_forked_child_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
