/* The less usual ways to end a context, choose a pool and begin a capture. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "entry_points.h"

void *
job_driver_function(const char *symbol)
{
	void *function = dlsym(RTLD_DEFAULT, symbol);
	CHECK(function);
	return function;
}

CUcontext
job_enter_primary(int device)
{
	CUcontext context;
	OK(cuInit(0));
	OK(cuDevicePrimaryCtxRetain(&context, device));
	OK(cuCtxSetCurrent(context));
	return context;
}

CUresult
job_create_context(CUcontext *context)
{
	OK(cuInit(0));
	return CALL(cuCtxCreate_v2, context, 0, 0);
}

CUgreenCtx
job_green_context(void)
{
	CUdevResource resource;
	CUdevResourceDesc description;
	CUgreenCtx green;
	OK(cuInit(0));
	OK(cuDeviceGetDevResource(0, &resource, CU_DEV_RESOURCE_TYPE_SM));
	OK(cuDevResourceGenerateDesc(&description, &resource, 1));
	OK(cuGreenCtxCreate(&green, description, 0,
			    CU_GREEN_CTX_DEFAULT_STREAM));
	return green;
}

static CUdeviceptr
allocate(size_t size_bytes)
{
	CUdeviceptr block;
	OK(cuMemAlloc(&block, size_bytes));
	return block;
}

static void
use(CUdeviceptr block)
{
	OK(cuMemsetD8(block, 1, 16));
	OK(cuCtxSynchronize());
}

/* The argument is the call that ends it. POOL_LIMIT=1G. */
JOB(a_context_ends_with_its_blocks)
{
	CUresult (*end)(CUcontext) = job_driver_function(job_argument);
	for (int i = 0; i < 3; i++) {
		CUcontext context;
		OK(job_create_context(&context));
		use(allocate(4096));
		use(allocate(700 * MIB));
		OK(end(context));
		EQUAL(job_stats(0).held_bytes, 0);
	}
}

JOB(only_the_last_detach_ends_a_context)
{
	CUcontext context;
	OK(job_create_context(&context));
	CUdeviceptr block = allocate(4096);
	OK(CALL(cuCtxAttach, &context, 0));
	OK(CALL(cuCtxDetach, context));
	EQUAL(job_stats(0).live_bytes, 4096);
	use(block);
	OK(CALL(cuCtxDetach, context));
	EQUAL(job_stats(0).live_bytes, 0);
}

static void *
reset(void *unused)
{
	OK(cuDevicePrimaryCtxReset(0));
	return unused;
}

JOB(a_reset_that_waits_for_the_gpu_holds_no_other_device_up)
{
	cudaStream_t stalled = job_stream(SIMGPU_STALLED);
	job_write(job_malloc(MIB), MIB, 1, stalled);
	pthread_t thread;
	OK(pthread_create(&thread, NULL, reset, NULL));
	EVENTUALLY(simgpu_call_count("cuDevicePrimaryCtxReset") > 0);
	job_enter_primary(1);
	use(allocate(4096));
	OK(cuDevicePrimaryCtxRelease(1));
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
	OK(pthread_join(thread, NULL));
}

static CUcontext
enter_green(CUgreenCtx green)
{
	CUcontext context;
	OK(cuCtxFromGreenCtx(&context, green));
	OK(cuCtxSetCurrent(context));
	return context;
}

static CUstream
green_stream(CUgreenCtx green)
{
	CUstream stream;
	OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
	return stream;
}

JOB(a_green_stream_allocates_and_captures)
{
	job_enter_primary(0);
	CUstream stream = green_stream(job_green_context());
	CUdeviceptr block;
	CUgraph graph;
	OK(cuMemAllocAsync(&block, 8 * MIB, stream));
	OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	OK(cuMemsetD8Async(block, 1, 16, stream));
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuMemFreeAsync(block, stream));
}

JOB(blocks_outlive_the_green_context_that_made_them)
{
	CUcontext primary = job_enter_primary(0);
	CUgreenCtx green = job_green_context();
	enter_green(green);
	CUdeviceptr ordered;
	OK(cuMemAllocAsync(&ordered, 4096, NULL));
	CUdeviceptr first = allocate(4096);
	OK(cuCtxSetCurrent(primary));
	OK(cuGreenCtxDestroy(green));

	uint64_t call_count = simgpu_memory_call_count();
	use(allocate(4096));
	EQUAL(simgpu_memory_call_count(), call_count);
	use(first);
	OK(cuMemFree(first));
}

JOB(the_last_green_context_ends_its_primary)
{
	CUgreenCtx green = job_green_context();
	enter_green(green);
	allocate(4096);
	allocate(64 * MIB);
	OK(cuGreenCtxDestroy(green));
	EQUAL(job_stats(0).held_bytes, 0);
	EQUAL(simgpu_used_bytes(0), 0);
	job_enter_primary(0);
	use(allocate(4096));
}

/* POOL_LIMIT=1G. */
JOB(a_green_contexts_frees_end_with_it)
{
	CUcontext primary = job_enter_primary(0);
	allocate(4096);
	CUgreenCtx green = job_green_context();
	enter_green(green);
	CUstream streams[] = {green_stream(green), NULL, NULL};
	OK(cuStreamCreate(&streams[1], CU_STREAM_NON_BLOCKING));
	CUdeviceptr blocks[3];
	for (int i = 0; i < 3; i++)
		OK(cuMemAllocAsync(&blocks[i], 300 * MIB, streams[i]));
	for (int i = 0; i < 3; i++)
		OK(cuMemFreeAsync(blocks[i], streams[i]));
	OK(cuCtxSetCurrent(primary));
	OK(cuGreenCtxDestroy(green));
	OK(job_release());
	use(allocate(1000 * MIB));
}

JOB(a_green_contexts_default_stream_is_its_own)
{
	CUcontext primary = job_enter_primary(0);
	allocate(4096);
	enter_green(job_green_context());
	CUdeviceptr busy;
	CUdeviceptr other;
	OK(simgpu_set_pace(NULL, SIMGPU_HELD));
	OK(cuMemAllocAsync(&busy, 8 * MIB, NULL));
	OK(cuMemsetD8Async(busy, 1, 16, NULL));
	OK(cuMemFreeAsync(busy, NULL));
	OK(cuCtxSetCurrent(primary));
	OK(cuMemAllocAsync(&other, 8 * MIB, NULL));
	CHECK(other != busy);
}

JOB(blocks_come_from_the_pool_that_was_set_for_the_location)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	job_malloc_on(MIB, stream);
	CUmemoryPool chosen = job_memory_pool();
	CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
	OK(CALL(cuMemSetMemPool, &location, CU_MEM_ALLOCATION_TYPE_PINNED,
		chosen));
	CUmemoryPool found;
	OK(cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
				 (CUdeviceptr)job_malloc_on(MIB, stream)));
	CHECK(found == chosen);
}

/* A free or a release that waited for the device would ruin the capture. */
static void
tempt_a_wait(CUdeviceptr freed, CUdeviceptr written, CUstream stream)
{
	OK(cuMemFree(freed));
	job_release();
	OK(cuMemsetD8Async(written, 1, 16, stream));
}

static CUstream
new_stream(void)
{
	CUstream stream;
	OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	return stream;
}

JOB(a_recapture_is_a_capture)
{
	job_enter_primary(0);
	CUstream stream = new_stream();
	CUdeviceptr blocks[] = {allocate(4096), allocate(4096)};
	CUgraph graph;
	OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	OK(cuMemsetD8Async(blocks[1], 1, 16, stream));
	OK(cuStreamEndCapture(stream, &graph));

	OK(CALL(cuStreamBeginRecaptureToGraph, stream,
		CU_STREAM_CAPTURE_MODE_RELAXED, graph, NULL, NULL));
	tempt_a_wait(blocks[0], blocks[1], stream);
	OK(cuStreamEndCapture(stream, &graph));
	OK(job_release());
}

JOB(a_capture_for_graphics_is_a_capture)
{
	CUctxCigParam graphics = {CIG_DATA_TYPE_D3D12_COMMAND_QUEUE, &graphics};
	CUctxCreateParams parameters = {.cigParams = &graphics};
	CUcontext context;
	OK(cuInit(0));
	OK(CALL(cuCtxCreate_v4, &context, &parameters, 0, 0));
	CUstream stream = new_stream();
	CUdeviceptr blocks[] = {allocate(4096), allocate(4096)};
	OK(CALL(cuStreamBeginCaptureToCig, stream, &graphics));
	tempt_a_wait(blocks[0], blocks[1], stream);
	OK(CALL(cuStreamEndCaptureToCig, stream));
	OK(job_release());
}

static void *
look_up(const char *name)
{
	void *function = NULL;
	if (strcmp(job_argument, "dlsym") == 0)
		return job_driver_function(name);
	OK(cuGetProcAddress(name, &function, 12000, 0, NULL));
	return function;
}

/* These two calls are front_driver.c's. */
JOB(a_capture_call_that_is_newer_than_us_is_followed)
{
	job_enter_primary(0);
	CUresult (*begin)(CUstream, int) = look_up("cuStreamBeginNovelty");
	CUresult (*end)(CUstream) = look_up("cuStreamEndNovelty");
	CUstream stream = new_stream();
	CUdeviceptr blocks[] = {allocate(4096), allocate(4096)};
	EQUAL(begin(stream, -1), CUDA_ERROR_INVALID_VALUE);
	OK(job_release());
	OK(begin(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	tempt_a_wait(blocks[0], blocks[1], stream);
	OK(end(stream));
	OK(job_release());
}

/* As when a program is linked to such a call. */
JOB(a_capture_begins_unseen)
{
	job_enter_primary(0);
	CUstream stream = new_stream();
	CUgraph graph;
	OK(CALL(front_begin_unseen, stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	OK(cuStreamEndCapture(stream, &graph));
}

JOB(look_up_a_later_abi)
{
	job_enter_primary(0);
	job_driver_function("cuMemAlloc_v9");
}
