/* The cap, on every route. Most of these run under POOL_LIMIT=1G. */
#include <stdlib.h>

#include "job.h"

#define PIECE_BYTES (64 * MIB)
#define PIECES_IN_CAP 16

struct route {
	int (*alloc)(void **piece);
	int (*free)(void *piece);
};

static int
plain_alloc(void **piece)
{
	return cudaMalloc(piece, PIECE_BYTES);
}

static int
plain_free(void *piece)
{
	return cudaFree(piece);
}

static int
linked_alloc(void **piece)
{
	return cuMemAlloc((CUdeviceptr *)piece, PIECE_BYTES);
}

static int
pitched_alloc(void **piece)
{
	size_t pitch;
	return cudaMallocPitch(piece, &pitch, 64 * KIB - 100, 1024);
}

static int
async_alloc(void **piece)
{
	return cudaMallocAsync(piece, PIECE_BYTES, NULL);
}

static int
async_free(void *piece)
{
	return cudaFreeAsync(piece, NULL);
}

static int
pool_alloc(void **piece)
{
	static cudaMemPool_t pool;
	if (!pool)
		pool = job_memory_pool();
	return cudaMallocFromPoolAsync(piece, PIECE_BYTES, pool, NULL);
}

static const CUmemAllocationProp on_first_device = {
	.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};

static int
handle_alloc(void **piece)
{
	return cuMemCreate((CUmemGenericAllocationHandle *)piece, PIECE_BYTES,
			   &on_first_device, 0);
}

static int
handle_free(void *piece)
{
	return cuMemRelease((uintptr_t)piece);
}

static int
array_alloc(void **piece)
{
	CUDA_ARRAY_DESCRIPTOR shape = {4096, 4096, CU_AD_FORMAT_FLOAT, 1};
	return cuArrayCreate((CUarray *)piece, &shape);
}

static int
volume_alloc(void **piece)
{
	CUDA_ARRAY3D_DESCRIPTOR shape = {256, 256, 256, CU_AD_FORMAT_HALF,
					 2,   0};
	return cuArray3DCreate((CUarray *)piece, &shape);
}

static int
array_free(void *piece)
{
	return cuArrayDestroy(piece);
}

static int
mipmap_alloc(void **piece)
{
	CUDA_ARRAY3D_DESCRIPTOR shape = {4096, 4096, 0, CU_AD_FORMAT_FLOAT,
					 1,    0};
	return cuMipmappedArrayCreate((CUmipmappedArray *)piece, &shape, 1);
}

static int
mipmap_free(void *piece)
{
	return cuMipmappedArrayDestroy(piece);
}

static const struct route routes[] = {
	{plain_alloc, plain_free},   {linked_alloc, async_free},
	{pitched_alloc, plain_free}, {async_alloc, async_free},
	{pool_alloc, async_free},    {handle_alloc, handle_free},
	{array_alloc, array_free},   {volume_alloc, array_free},
	{mipmap_alloc, mipmap_free},
};

static void
fill_the_cap(const struct route *route)
{
	void *pieces[PIECES_IN_CAP + 1];
	for (int i = 0; i < PIECES_IN_CAP; i++)
		OK(route->alloc(&pieces[i]));
	EQUAL(route->alloc(&pieces[PIECES_IN_CAP]), cudaErrorMemoryAllocation);
	EQUAL(job_stats(0).live_bytes, GIB);

	OK(route->free(pieces[0]));
	OK(route->alloc(&pieces[0]));
	for (int i = 0; i < PIECES_IN_CAP; i++)
		OK(route->free(pieces[i]));
	EQUAL(job_stats(0).live_bytes, 0);
}

/* Each route also has to take over what the others have left behind. */
JOB(every_route_is_capped_and_recovers)
{
	OK(cudaFree(NULL));
	size_t count = sizeof(routes) / sizeof(*routes);
	for (size_t i = 0; i < 2 * count; i++)
		fill_the_cap(&routes[i < count ? i : 2 * count - 1 - i]);
	COMPARE(simgpu_peak_used_bytes(0), <=, GIB);
	EQUAL(job_stats(0).peak_held_bytes, GIB);
}

JOB(a_refusal_is_the_runtimes_own_error)
{
	void *kept = job_malloc(600 * MIB);
	void *block;
	EQUAL(cudaMalloc(&block, 600 * MIB), cudaErrorMemoryAllocation);
	EQUAL(cudaGetLastError(), cudaErrorMemoryAllocation);
	EQUAL(cudaGetLastError(), cudaSuccess);
	OK(cudaFree(kept));
	job_malloc(600 * MIB);
	OK(cudaGetLastError());
}

JOB(queries_agree_with_the_cap)
{
	size_t free_bytes;
	size_t total_bytes;
	struct cudaDeviceProp properties;
	OK(cudaGetDeviceProperties(&properties, 0));
	EQUAL(properties.totalGlobalMem, GIB);
	OK(cuDeviceTotalMem(&total_bytes, 0));
	EQUAL(total_bytes, GIB);
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	EQUAL(free_bytes, GIB);
	EQUAL(total_bytes, GIB);

	job_malloc(100 * MIB);
	for (int i = 0; i < 4; i++)
		OK(cudaFree(job_malloc(300 * MIB)));
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	EQUAL(free_bytes, 924 * MIB);
	job_malloc(free_bytes);
	OK(cuMemGetInfo(&free_bytes, &total_bytes));
	EQUAL(free_bytes, 0);
}

JOB(hold_memory)
{
	job_malloc(strtoull(job_argument, NULL, 10) * MIB);
	job_rendezvous("holding");
}

JOB(expect_free_memory)
{
	size_t free_bytes;
	size_t total_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	EQUAL(free_bytes, strtoull(job_argument, NULL, 10) * MIB);
	job_malloc(free_bytes);
}

JOB(expect_refusals)
{
	size_t size_bytes = strtoull(job_argument, NULL, 10) * MIB;
	void *block;
	for (int i = 0; i < 100; i++)
		EQUAL(cudaMalloc(&block, size_bytes),
		      cudaErrorMemoryAllocation);
}

JOB(a_hopeless_request_costs_nothing)
{
	for (int i = 0; i < 4; i++)
		OK(cudaFree(job_malloc(300 * MIB)));
	uint64_t memory_calls = simgpu_memory_call_count();
	uint64_t waits = simgpu_wait_call_count();
	job_argument = "1026";
	expect_refusals();
	EQUAL(simgpu_memory_call_count(), memory_calls);
	EQUAL(simgpu_wait_call_count(), waits);
}

/* Under POOL_LIMIT=256M. One small survivor pins each page. */
JOB(strand_memory_and_ask_for_it)
{
	static void *blocks[512];
	for (int i = 0; i < 512; i++)
		blocks[i] = job_malloc(512 * KIB);
	for (int i = 0; i < 512; i++)
		if (i % 4 != 0)
			OK(cudaFree(blocks[i]));
	EQUAL(job_stats(0).stranded_bytes, 192 * MIB);
	size_t free_bytes;
	size_t total_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	EQUAL(free_bytes, 0);
	void *block;
	EQUAL(cudaMalloc(&block, 64 * MIB), cudaErrorMemoryAllocation);
}

JOB(managed_memory_is_counted_and_not_capped)
{
	void *block;
	OK(cudaMallocManaged(&block, 2 * GIB, cudaMemAttachGlobal));
	EQUAL(job_stats(0).live_bytes, 2 * GIB);
	job_malloc(GIB);
	OK(cudaFree(block));
	EQUAL(job_stats(0).live_bytes, GIB);
	EQUAL(job_stats(0).held_bytes, GIB);
}

JOB(a_handle_is_charged_until_its_mappings_go)
{
	OK(cuInit(0));
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;
	OK(cuMemCreate(&handle, PIECE_BYTES, &on_first_device, 0));
	OK(cuMemAddressReserve(&address, 2 * PIECE_BYTES, 0, 0, 0));
	OK(cuMemMap(address, PIECE_BYTES, 0, handle, 0));
	OK(cuMemMap(address + PIECE_BYTES, PIECE_BYTES, 0, handle, 0));
	OK(cuMemRelease(handle));
	OK(cuMemRetainAllocationHandle(&handle, (void *)address));
	OK(cuMemUnmap(address, 2 * PIECE_BYTES));
	EQUAL(job_stats(0).held_bytes, PIECE_BYTES);
	OK(cuMemRelease(handle));
	EQUAL(job_stats(0).held_bytes, 0);

	CUmemAllocationProp on_host = on_first_device;
	on_host.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
	OK(cuMemCreate(&handle, 2 * GIB, &on_host, 0));
	EQUAL(job_stats(0).held_bytes, 0);
}

JOB(each_level_of_a_mipmap_is_charged)
{
	OK(cudaFree(NULL));
	CUDA_ARRAY3D_DESCRIPTOR shape = {4096, 4096, 0, CU_AD_FORMAT_FLOAT,
					 1,    0};
	CUmipmappedArray array;
	OK(cuMipmappedArrayCreate(&array, &shape, 3));
	EQUAL(job_stats(0).held_bytes, (64 + 16 + 4) * MIB);
}

/* The block would fit, but the driver's pool grows by more than is left. */
JOB(a_pools_growth_step_cannot_break_the_cap)
{
	job_malloc(GIB - 8 * MIB);
	void *block;
	EQUAL(cudaMallocFromPoolAsync(&block, 4 * MIB, job_memory_pool(), NULL),
	      cudaErrorMemoryAllocation);
	EQUAL(simgpu_used_bytes(0), GIB - 8 * MIB);
	job_malloc(8 * MIB);
}

JOB(graph_memory_is_capped)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	OK(cudaFree(job_malloc(900 * MIB)));
	OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	void *node = job_malloc_on(768 * MIB, stream);
	void *second;
	EQUAL(cudaMallocAsync(&second, 512 * MIB, stream),
	      cudaErrorMemoryAllocation);
	job_write(node, 768 * MIB, 1, stream);
	OK(cudaFreeAsync(node, stream));
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	OK(cudaStreamEndCapture(stream, &graph));
	OK(cudaGraphInstantiate(&executable, graph, 0));
	OK(cudaGraphLaunch(executable, stream));
	OK(cudaStreamSynchronize(stream));
	COMPARE(job_stats(0).held_bytes, >=, 768 * MIB);

	job_malloc(GIB);
	COMPARE(simgpu_peak_used_bytes(0), <=, GIB);
}

/* On a 1 GiB card. */
static void
cache_the_whole_card(void)
{
	for (int i = 0; i < 4; i++)
		OK(cudaFree(job_malloc(GIB)));
	EQUAL(simgpu_used_bytes(0), GIB);
}

JOB(a_module_load_gets_room)
{
	CUmodule module;
	cache_the_whole_card();
	OK(cuModuleLoadData(&module, ".version 8.0"));
}

JOB(a_librarys_first_use_gets_room)
{
	CUlibrary library;
	CUmodule module;
	cache_the_whole_card();
	OK(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
	OK(cuLibraryGetModule(&module, library));
}

JOB(a_first_launch_gets_room)
{
	static const char kernel;
	dim3 one = {1, 1, 1};
	cache_the_whole_card();
	OK(cudaLaunchKernel(&kernel, one, one, NULL, 0, NULL));
}

JOB(each_device_is_charged_for_its_own)
{
	int count;
	OK(cudaGetDeviceCount(&count));
	EQUAL(count, 17);
	void *blocks[17];
	for (int i = 0; i < count; i++) {
		OK(cudaSetDevice(i));
		blocks[i] = job_malloc((size_t)(i + 1) * 2 * MIB);
	}
	OK(cudaSetDevice(3));
	void *block;
	EQUAL(cudaMalloc(&block, 10 * MIB), cudaErrorMemoryAllocation);
	for (int i = 0; i < count; i++) {
		EQUAL(job_stats(i).live_bytes, (i + 1) * 2 * MIB);
		OK(cudaFree(blocks[i]));
		EQUAL(job_stats(i).live_bytes, 0);
	}
}

static uint64_t
pool_attribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute)
{
	uint64_t value;
	OK(cudaMemPoolGetAttribute(pool, attribute, &value));
	return value;
}

JOB(the_default_pool_answers_for_us)
{
	cudaMemPool_t pool;
	OK(cudaDeviceGetDefaultMemPool(&pool, 0));
	void *block;
	OK(cudaMallocFromPoolAsync(&block, 10 * MIB, pool, NULL));
	OK(cudaFreeAsync(job_malloc_on(90 * MIB, NULL), NULL));
	EQUAL(pool_attribute(pool, cudaMemPoolAttrUsedMemCurrent), 10 * MIB);
	EQUAL(pool_attribute(pool, cudaMemPoolAttrUsedMemHigh), 100 * MIB);
	/* With no threshold, the rest is in cudaMemGetInfo's free memory. */
	EQUAL(pool_attribute(pool, cudaMemPoolAttrReservedMemCurrent),
	      10 * MIB);

	uint64_t zero = 0;
	OK(cudaDeviceSynchronize());
	OK(cudaMemPoolTrimTo(pool, 0));
	OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &zero));
	EQUAL(pool_attribute(pool, cudaMemPoolAttrUsedMemHigh), 10 * MIB);
	EQUAL(pool_attribute(pool, cudaMemPoolAttrReservedMemHigh), 100 * MIB);
	EQUAL(simgpu_used_bytes(0), 10 * MIB);
}
