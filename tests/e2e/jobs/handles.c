/* What keeps the job's own handles alive, and what waits. POOL_LIMIT=1G. */
#include <pthread.h>
#include <unistd.h>

#include "entry_points.h"

#define SIZE (64 * MIB)

typedef CUmemGenericAllocationHandle handle_value;

static const CUmemAccessDesc full_access = {
	{.type = CU_MEM_LOCATION_TYPE_DEVICE},
	CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

static handle_value
create(void)
{
	CUmemAllocationProp properties = {
		CU_MEM_ALLOCATION_TYPE_PINNED,
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
	handle_value handle;
	OK(cuMemCreate(&handle, SIZE, &properties, 0));
	return handle;
}

static CUdeviceptr
map_bytes(handle_value handle, size_t size_bytes)
{
	CUdeviceptr address;
	OK(cuMemAddressReserve(&address, size_bytes, 0, 0, 0));
	OK(cuMemMap(address, size_bytes, 0, handle, 0));
	return address;
}

static CUdeviceptr
map(handle_value handle)
{
	return map_bytes(handle, SIZE);
}

static handle_value
create_multicast(unsigned device_count)
{
	CUmulticastObjectProp properties = {device_count, .size = 2 * SIZE};
	handle_value multicast;
	OK(cuMulticastCreate(&multicast, &properties));
	OK(cuMulticastAddDevice(multicast, 0));
	return multicast;
}

#define EXPECT_HELD(bytes) EQUAL(job_stats(0).held_bytes, bytes)

JOB(a_handle_is_charged_while_a_multicast_object_has_it)
{
	job_enter_primary(0);
	handle_value multicast = create_multicast(2);
	OK(cuMulticastAddDevice(multicast, 1));
	handle_value by_handle = create();
	handle_value by_address = create();
	CUdeviceptr address = map(by_address);
	OK(cuMulticastBindMem(multicast, 0, by_handle, 0, SIZE, 0));
	OK(cuMulticastBindAddr(multicast, SIZE, address, SIZE, 0));
	OK(cuMemUnmap(address, SIZE));
	OK(cuMemRelease(by_handle));
	OK(cuMemRelease(by_address));
	EXPECT_HELD(2 * SIZE);
	EQUAL(simgpu_used_bytes(0), 2 * SIZE);

	OK(cuMulticastUnbind(multicast, 0, 0, SIZE));
	EXPECT_HELD(SIZE);
	address = map_bytes(multicast, 2 * SIZE);
	OK(cuMemRelease(multicast));
	EXPECT_HELD(SIZE);
	OK(cuMemUnmap(address, 2 * SIZE));
	EXPECT_HELD(0);
	EQUAL(simgpu_used_bytes(0), 0);
}

/* POOL_BACKING=vmm. */
JOB(a_pooled_block_stays_while_a_multicast_object_has_it)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	handle_value multicast = create_multicast(2);
	OK(cuMulticastAddDevice(multicast, 1));
	void *block = job_malloc_on(2 * MIB, stream);
	OK(cuMulticastBindAddr(multicast, 0, (CUdeviceptr)block, 2 * MIB, 0));
	OK(cudaFreeAsync(block, stream));
	OK(cudaDeviceSynchronize());
	job_release();
	EXPECT_HELD(2 * MIB);
	OK(cuMulticastUnbind(multicast, 0, 0, 2 * MIB));
	OK(cudaDeviceSynchronize());
	OK(job_release());
	EXPECT_HELD(0);

	EQUAL(cuMulticastBindAddr(multicast, 0,
				  (CUdeviceptr)job_malloc(2 * MIB), 2 * MIB, 0),
	      CUDA_ERROR_INVALID_VALUE);
}

/* POOL_BACKING=vmm. */
JOB(the_access_of_a_plain_block_cannot_be_changed)
{
	void *block = job_malloc(2 * MIB);
	CUmemAccessDesc none = {full_access.location,
				CU_MEM_ACCESS_FLAGS_PROT_NONE};
	unsigned long long flags;
	EQUAL(cuMemSetAccess((CUdeviceptr)block, 2 * MIB, &none, 1),
	      CUDA_ERROR_INVALID_VALUE);
	EQUAL(cuMemGetAccess(&flags, &none.location, (CUdeviceptr)block),
	      CUDA_ERROR_INVALID_VALUE);
}

JOB(a_handle_is_charged_while_an_export_of_it_is_open)
{
	job_enter_primary(0);
	handle_value handle = create();
	int files[2];
	for (int i = 0; i < 2; i++)
		OK(cuMemExportToShareableHandle(
			&files[i], handle,
			CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
	int copy = dup(files[0]);
	OK(cuMemRelease(handle));
	OK(close(files[0]) || close(files[1]));
	CUdeviceptr block;
	EQUAL(cuMemAlloc(&block, GIB), CUDA_ERROR_OUT_OF_MEMORY);
	EXPECT_HELD(SIZE);
	OK(close(copy));
	OK(cuMemAlloc(&block, GIB));
	EQUAL(simgpu_peak_used_bytes(0), GIB);
}

JOB(a_failed_call_leaves_a_handle_as_it_was)
{
	job_enter_primary(0);
	handle_value handle = create();
	CUdeviceptr address = map(handle);
	simgpu_fail_call("cuMemRelease", 1, CUDA_ERROR_UNKNOWN);
	simgpu_fail_call("cuMemUnmap", 1, CUDA_ERROR_UNKNOWN);
	EQUAL(cuMemRelease(handle), CUDA_ERROR_UNKNOWN);
	EQUAL(cuMemUnmap(address, SIZE), CUDA_ERROR_UNKNOWN);
	OK(cuMemRelease(handle));
	OK(cuMemRetainAllocationHandle(&handle, (void *)address));
	OK(cuMemUnmap(address, SIZE));
	EXPECT_HELD(SIZE);
	OK(cuMemRelease(handle));
	EXPECT_HELD(0);
}

/* The calls from here to the next comment are front_driver.c's. */
JOB(a_handle_is_charged_while_an_endpoint_has_it)
{
	job_enter_primary(0);
	handle_value handles[] = {create(), create()};
	CUdeviceptr address = map(handles[1]);
	OK(CALL(cuLogicalEndpointBindMem, 7, 0, 0, handles[0], 0, SIZE, 0));
	OK(CALL(cuLogicalEndpointBindAddr, 7, 0, SIZE, address, SIZE, 0));
	OK(cuMemUnmap(address, SIZE));
	OK(cuMemRelease(handles[0]));
	OK(cuMemRelease(handles[1]));
	EXPECT_HELD(2 * SIZE);
	OK(CALL(cuLogicalEndpointUnbind, 7, 0, SIZE, SIZE));
	EXPECT_HELD(SIZE);
	OK(CALL(cuLogicalEndpointDestroy, 7));
	EXPECT_HELD(0);
}

static CUarray
create_array(unsigned flags)
{
	CUDA_ARRAY3D_DESCRIPTOR shape = {4096, 4096, 0, CU_AD_FORMAT_FLOAT,
					 1,    flags};
	CUarray array;
	OK(cuArray3DCreate(&array, &shape));
	return array;
}

/* With no handle, it unmaps them. */
static void
map_tiles(CUarray array, handle_value handle, unsigned x, unsigned y,
	  unsigned width, unsigned height)
{
	CUarrayMapInfo info = {
		CU_RESOURCE_TYPE_ARRAY, .resource.array = array,
		.subresource.sparseLevel = {0, 0, 128 * x, 128 * y, 0,
					    128 * width, 128 * height, 1},
		.memOperationType = handle ? CU_MEM_OPERATION_TYPE_MAP
					   : CU_MEM_OPERATION_TYPE_UNMAP,
		.memHandle.memHandle = handle};
	OK(CALL(cuMemMapArrayAsync, &info, 1, NULL));
}

static void
map_new_handle(CUarray array)
{
	handle_value handle = create();
	map_tiles(array, handle, 0, 0, 3, 3);
	OK(cuMemRelease(handle));
	EXPECT_HELD(SIZE);
}

static void
expect_held_after_the_work(uint64_t bytes)
{
	OK(cuCtxSynchronize());
	job_release();
	EXPECT_HELD(bytes);
}

JOB(a_handle_is_charged_while_an_array_has_a_tile_of_it)
{
	job_enter_primary(0);
	CUarray array = create_array(CUDA_ARRAY3D_SPARSE);
	map_new_handle(array);
	for (unsigned i = 0; i < 9; i++) {
		unsigned tile = (4 + 2 * i) % 9;
		expect_held_after_the_work(SIZE);
		map_tiles(array, 0, tile % 3, tile / 3, 1, 1);
	}
	expect_held_after_the_work(0);

	map_new_handle(array);
	OK(cuArrayDestroy(array));
	EXPECT_HELD(0);

	array = create_array(CUDA_ARRAY3D_DEFERRED_MAPPING);
	map_new_handle(array);
	map_tiles(array, 0, 0, 0, 0, 0);
	expect_held_after_the_work(0);

	map_new_handle(array);
	OK(cuDevicePrimaryCtxReset(0));
	EXPECT_HELD(0);
}

JOB(a_memory_node_of_the_general_form_is_capped)
{
	job_enter_primary(0);
	CUgraph graph;
	CUgraphNode node;
	CUgraphNodeParams block = {
		CU_GRAPH_NODE_TYPE_MEM_ALLOC,
		.alloc = {{CU_MEM_ALLOCATION_TYPE_PINNED,
			   .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}},
			  .bytesize = 700 * MIB}};
	OK(cuGraphCreate(&graph, 0));
	OK(CALL(cuGraphAddNode_v2, &node, graph, NULL, NULL, 0, &block));
	CUgraphNodeParams freed = {CU_GRAPH_NODE_TYPE_MEM_FREE,
				   .free = {block.alloc.dptr}};
	EQUAL(CALL(cuGraphAddNode_v2, &node, graph, NULL, NULL, 0, &block),
	      CUDA_ERROR_OUT_OF_MEMORY);
	CUgraphNode before = node;
	OK(CALL(cuGraphAddNode_v2, &node, graph, &before, NULL, 1, &freed));
	EQUAL(job_stats(0).live_bytes, 0);
}

/* The rest need no such calls. */
JOB(graph_memory_that_regrows_is_charged_at_its_launch)
{
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	void *block;
	OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	OK(cudaFreeAsync(job_malloc_on(700 * MIB, stream), stream));
	OK(cudaStreamEndCapture(stream, &graph));
	OK(cudaGraphInstantiate(&executable, graph, 0));
	OK(cuDeviceGraphMemTrim(0));
	OK(cudaGraphLaunch(executable, stream));
	cudaMalloc(&block, 700 * MIB);
	COMPARE(simgpu_peak_used_bytes(0), <=, GIB);
}

static void *
map_multicast(void *multicast)
{
	map_bytes(*(handle_value *)multicast, 2 * SIZE);
	return NULL;
}

JOB(a_map_that_waits_for_a_rank_does_not_hold_that_rank_up)
{
	job_enter_primary(0);
	handle_value multicast = create_multicast(2);
	uint64_t map_count = simgpu_call_count("cuMemMap");
	pthread_t thread;
	OK(pthread_create(&thread, NULL, map_multicast, &multicast));
	EVENTUALLY(simgpu_call_count("cuMemMap") > map_count);
	handle_value handle = create();
	OK(cuMemUnmap(map(handle), SIZE));
	OK(cuMemRelease(handle));
	OK(cuMulticastAddDevice(multicast, 1));
	OK(pthread_join(thread, NULL));
}

static void *
unmap(void *address)
{
	OK(cuMemUnmap((CUdeviceptr)address, SIZE));
	return NULL;
}

/* SIMGPU_VMM_WAITS=1. */
JOB(an_unmap_that_waits_for_the_gpu_holds_no_other_thread_up)
{
	cudaStream_t stream = job_stream(SIMGPU_STALLED);
	CUdeviceptr address = map(create());
	OK(cuMemSetAccess(address, SIZE, &full_access, 1));
	job_write((void *)address, SIZE, 1, stream);
	pthread_t thread;
	OK(pthread_create(&thread, NULL, unmap, (void *)address));
	EVENTUALLY(simgpu_call_count("cuMemUnmap") > 0);
	OK(cuMemRelease(create()));
	OK(simgpu_set_pace(stream, SIMGPU_LAZY));
	OK(pthread_join(thread, NULL));
}
