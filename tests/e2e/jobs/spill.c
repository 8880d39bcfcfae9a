/* Jobs that need more than they may have. test_spill.py gives the settings. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "marked.h"

#define PAGE_BYTES (2 * MIB)

static uint64_t
handle_count(void)
{
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	return objects.handles;
}

/* The pool is the only one here that makes handles. */
static uint64_t
spilled_bytes(void)
{
	return handle_count() * PAGE_BYTES - job_stats(0).held_bytes;
}

static size_t
free_bytes(void)
{
	size_t bytes;
	size_t total_bytes;
	OK(cudaMemGetInfo(&bytes, &total_bytes));
	return bytes;
}

/* The kernels' module takes some of the card, so it comes first. */
static void
load_kernels(void)
{
	void *block = job_malloc(MIB);
	marked_write(block, MIB, 0);
	OK(cudaFree(block));
	OK(job_release());
}

static void *
take(size_t size_bytes, bool is_ordered, uint64_t seed)
{
	void *block = is_ordered ? job_malloc_on(size_bytes, NULL)
				 : job_malloc(size_bytes);
	marked_write(block, size_bytes, seed);
	return block;
}

/* Takes all the room that there is, and returns the block. */
static void *
fill_card(void)
{
	load_kernels();
	void *block = job_malloc(free_bytes());
	EQUAL(spilled_bytes(), 0);
	return block;
}

static void
expect_refusal(size_t size_bytes, bool is_ordered)
{
	uint64_t creations = simgpu_call_count("cuMemCreate");
	uint64_t handles = handle_count();
	uint64_t used_bytes = simgpu_used_bytes(0);
	void *block;
	EQUAL(is_ordered ? cudaMallocAsync(&block, size_bytes, NULL)
			 : cudaMalloc(&block, size_bytes),
	      cudaErrorMemoryAllocation);
	cudaGetLastError();
	EQUAL(handle_count(), handles);
	EQUAL(simgpu_used_bytes(0), used_bytes);
	/* The card is asked for the whole size at once, a few times. */
	COMPARE(simgpu_call_count("cuMemCreate") - creations, <, 16);
}

/* There is room for 4 GiB, and POOL_SPILL=1G. */
JOB(half_a_gib_spills_and_two_are_refused)
{
	bool is_ordered = !strcmp(job_argument, "ordered");
	size_t size_bytes = 4 * GIB + 512 * MIB;
	size_t room_bytes = free_bytes();
	expect_refusal(6 * GIB, is_ordered);

	/* The card keeps its headroom, where the kernels are then loaded. */
	void *block = take(size_bytes, is_ordered, 1);
	COMPARE(spilled_bytes(), >=, size_bytes - room_bytes);
	COMPARE(spilled_bytes(), <=, size_bytes - room_bytes + 32 * MIB);
	uint64_t used_bytes = simgpu_used_bytes(0);
	OK(cudaFree(job_malloc(8 * MIB)));
	EQUAL(simgpu_used_bytes(0), used_bytes);
	EQUAL(free_bytes(), 0);
	expect_refusal(6 * GIB - size_bytes, is_ordered);
	marked_expect(block, size_bytes, 1);

	OK(is_ordered ? cudaFreeAsync(block, NULL) : cudaFree(block));
	COMPARE(free_bytes(), <=, room_bytes);
	if (is_ordered)
		EVENTUALLY(handle_count() * PAGE_BYTES <= room_bytes);
	COMPARE(handle_count() * PAGE_BYTES, <=, room_bytes);
	OK(job_release());
	EQUAL(handle_count(), 0);
}

JOB(our_own_free_memory_comes_before_a_spill)
{
	load_kernels();
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	void *pending = job_malloc_on(16 * MIB, stream);
	job_write(pending, 16 * MIB, 1, stream);
	job_malloc(free_bytes());
	OK(cudaFreeAsync(pending, stream));
	void *block = take(20 * MIB, false, 2);
	EQUAL(spilled_bytes(), 4 * MIB);
	marked_expect(block, 20 * MIB, 2);
}

JOB(a_request_for_what_was_said_to_be_free_does_not_spill)
{
	load_kernels();
	size_t size_bytes = free_bytes();
	job_malloc(8 * MIB);
	expect_refusal(size_bytes, false);
	job_malloc(size_bytes - PAGE_BYTES);
	COMPARE(spilled_bytes(), >=, 6 * MIB);
}

JOB(a_spill_is_refused)
{
	fill_card();
	expect_refusal(16 * MIB, false);
}

JOB(a_block_spills)
{
	fill_card();
	marked_expect(take(16 * MIB, false, 3), 16 * MIB, 3);
	EQUAL(spilled_bytes(), 16 * MIB);
}

JOB(a_reset_releases_spilled_pages)
{
	fill_card();
	take(16 * MIB, false, 3);
	take(4 * KIB, false, 4);
	OK(cudaDeviceReset());
	EQUAL(handle_count(), 0);
}

/* It runs on the second of two cards. */
JOB(a_spilled_block_is_device_memory)
{
	OK(cudaSetDevice(1));
	job_malloc(free_bytes());
	for (size_t i = 0; i < JOB_SIZE_COUNT; i++) {
		char *block = job_malloc(job_sizes[i]);
		struct cudaPointerAttributes facts;
		OK(cudaPointerGetAttributes(&facts, block + job_sizes[i] - 1));
		EQUAL(facts.type, cudaMemoryTypeDevice);
		EQUAL(facts.device, 1);
		EQUAL(facts.hostPointer, NULL);
		unsigned type;
		OK(cuPointerGetAttribute(&type,
					 CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					 (uintptr_t)block));
		EQUAL(type, CU_MEMORYTYPE_DEVICE);
	}
	COMPARE(handle_count() * PAGE_BYTES, >, job_stats(1).held_bytes);
}

/* The job keeps launching, and a graph from before goes on working. */
JOB(spilled_pages_come_back_under_a_busy_job)
{
	void *filler = fill_card();
	char *block = take(24 * MIB, false, 5);
	char *counter = block + 4 * KIB;
	OK(cudaMemset(counter, 0, 1));
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	CUgraph graph;
	CUgraphExec executable;
	OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	OK(marked_launch(SIMGPU_ADD, (uintptr_t)counter, 1, 1, stream));
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	OK(cudaDeviceSynchronize());
	OK(cudaFree(filler));

	uint64_t maps = simgpu_call_count("cuMemMap");
	int count = 0;
	EVENTUALLY((count += cuGraphLaunch(executable, stream) == CUDA_SUCCESS,
		    simgpu_call_count("cuMemMap") >= maps + 12));
	OK(cuGraphLaunch(executable, stream));
	OK(cudaDeviceSynchronize());
	job_expect(counter, 1, (count + 1) % 256);
	marked_expect(block, 24 * MIB, 5);
	OK(job_release());
	EQUAL(spilled_bytes(), 0);
}

static CUcontext context;
static pthread_barrier_t barrier;
static _Thread_local bool is_to_meet;

/* Both exporters are inside the gate when they create their pages. */
static CUresult
meet(const char *call)
{
	if (is_to_meet && !strcmp(call, "cuMemCreate")) {
		is_to_meet = false;
		pthread_barrier_wait(&barrier);
	}
	return CUDA_SUCCESS;
}

static void *
export_block(void *block)
{
	CUipcMemHandle handle;
	OK(cuCtxSetCurrent(context));
	is_to_meet = true;
	OK(cuIpcGetMemHandle(&handle, (uintptr_t)block));
	return NULL;
}

JOB(two_threads_export_spilled_blocks)
{
	void *filler = fill_card();
	void *blocks[] = {take(12 * MIB, false, 10), take(12 * MIB, false, 11)};
	CUipcMemHandle handle;
	EQUAL(cuIpcGetMemHandle(&handle, (uintptr_t)blocks[0]),
	      CUDA_ERROR_OUT_OF_MEMORY);
	EQUAL(spilled_bytes(), 24 * MIB);

	OK(cudaFree(filler));
	OK(cuCtxGetCurrent(&context));
	OK(pthread_barrier_init(&barrier, NULL, 2));
	simgpu_intercept(meet);
	pthread_t thread;
	pthread_attr_t small;
	OK(pthread_attr_init(&small));
	OK(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN));
	OK(pthread_create(&thread, &small, export_block, blocks[0]));
	export_block(blocks[1]);
	OK(pthread_join(thread, NULL));
	OK(job_release());
	EQUAL(spilled_bytes(), 0);
	for (int i = 0; i < 2; i++)
		marked_expect(blocks[i], 12 * MIB, 10 + i);
}

static pthread_t releaser;
static atomic_long releaser_id;

static void *
release_primary(void *unused)
{
	(void)unused;
	releaser_id = syscall(SYS_gettid);
	OK(cuDevicePrimaryCtxRelease(0));
	return NULL;
}

static bool
is_blocked(long thread_id)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/task/%ld/stat", thread_id);
	FILE *file = fopen(path, "r");
	CHECK(file);
	char state;
	EQUAL(fscanf(file, "%*d (%*[^)]) %c", &state), 1);
	fclose(file);
	return state == 'S';
}

/* The release waits for the background lock, as an IPC reader's request does.
 */
static CUresult
release_during_the_move(const char *call)
{
	if (is_to_meet && strstr(call, "cuMemcpyDtoHAsync")) {
		is_to_meet = false;
		OK(pthread_create(&releaser, NULL, release_primary, NULL));
		EVENTUALLY(releaser_id && is_blocked(releaser_id));
	}
	return CUDA_SUCCESS;
}

JOB(an_export_outlasts_another_threads_release)
{
	void *filler = fill_card();
	void *block = take(12 * MIB, false, 12);
	OK(cudaFree(filler));
	OK(cuDevicePrimaryCtxRetain(&context, 0));
	is_to_meet = true;
	simgpu_intercept(release_during_the_move);
	CUipcMemHandle handle;
	OK(cuIpcGetMemHandle(&handle, (uintptr_t)block));
	CHECK(releaser_id);
	OK(pthread_join(releaser, NULL));
	marked_expect(block, 12 * MIB, 12);
}

/* The simulator makes no dma-buf, but the block must be back before it is
 * asked. */
JOB(a_dma_buf_brings_a_block_back)
{
	void *filler = fill_card();
	void *block = take(8 * MIB, true, 6);
	OK(cudaFree(filler));
	int file;
	cuMemGetHandleForAddressRange(&file, (uintptr_t)block, 8 * MIB,
				      CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	OK(job_release());
	EQUAL(spilled_bytes(), 0);
	marked_expect(block, 8 * MIB, 6);
}

/* It runs on the first of two cards. */
JOB(a_multicast_object_brings_a_block_back)
{
	void *filler = fill_card();
	void *block = take(PAGE_BYTES, true, 6);
	CUmemGenericAllocationHandle multicast;
	OK(cuMulticastCreate(
		&multicast,
		&(CUmulticastObjectProp){.numDevices = 2, .size = PAGE_BYTES}));
	for (int device = 0; device < 2; device++)
		OK(cuMulticastAddDevice(multicast, device));
	EQUAL(cuMulticastBindAddr(multicast, 0, (uintptr_t)block, PAGE_BYTES,
				  0),
	      CUDA_ERROR_OUT_OF_MEMORY);
	OK(cudaFree(filler));
	OK(cuMulticastBindAddr(multicast, 0, (uintptr_t)block, PAGE_BYTES, 0));
	marked_expect(block, PAGE_BYTES, 6);
}

/* Each call of the way back fails in turn, and the next call mends the page. */
JOB(a_failed_return_loses_no_byte)
{
	static const char *const calls[] = {
		"cuMemCreate",       "cuMemHostAlloc",      "cuMemSetAccess",
		"cuMemcpyDtoHAsync", "cuStreamSynchronize", "cuMemUnmap",
		"cuMemMap",          "cuMemcpyHtoDAsync"};
	load_kernels();
	unsigned failure_count = 0;
	for (size_t i = 0; i < 3 * sizeof(calls) / sizeof(*calls); i++) {
		void *filler = job_malloc(free_bytes());
		void *block = take(6 * MIB, false, i);
		OK(cudaFree(filler));
		CUipcMemHandle handle;
		simgpu_fail_call(calls[i / 3], 1 + i % 3, CUDA_ERROR_UNKNOWN);
		failure_count += cuIpcGetMemHandle(&handle, (uintptr_t)block) !=
				 CUDA_SUCCESS;
		simgpu_fail_call(calls[i / 3], 0, CUDA_SUCCESS);
		marked_expect(block, 6 * MIB, i);
		marked_write(block, 6 * MIB, i + 1);
		OK(cuIpcGetMemHandle(&handle, (uintptr_t)block));
		marked_expect(block, 6 * MIB, i + 1);
		OK(cudaFree(block));
		OK(job_release());
		EQUAL(handle_count(), 0);
	}
	COMPARE(failure_count, >=, sizeof(calls) / sizeof(*calls));
}

#define THREAD_COUNT 4

static void *
take_and_export(void *argument)
{
	uint64_t seed = (uintptr_t)argument;
	OK(cudaFree(NULL));
	for (uint64_t round = 0; round < 40; round++) {
		seed = seed * 6364136223846793005u + 1;
		size_t size_bytes = KIB + (seed >> 33) % (16 * MIB);
		bool is_ordered = round % 3 == 0;
		void *block;
		if (is_ordered ? cudaMallocAsync(&block, size_bytes, NULL)
			       : cudaMalloc(&block, size_bytes))
			continue;
		marked_write(block, size_bytes, round);
		CUipcMemHandle handle;
		CUresult result =
			is_ordered
				? CUDA_SUCCESS
				: cuIpcGetMemHandle(&handle, (uintptr_t)block);
		CHECK(result == CUDA_SUCCESS ||
		      result == CUDA_ERROR_OUT_OF_MEMORY ||
		      result == CUDA_ERROR_NOT_SUPPORTED);
		marked_expect(block, size_bytes, round);
		OK(is_ordered ? cudaFreeAsync(block, NULL) : cudaFree(block));
	}
	return NULL;
}

JOB(threads_spill_export_and_free_at_once)
{
	load_kernels();
	void *filler = job_malloc(free_bytes() - 12 * MIB);
	pthread_t threads[THREAD_COUNT];
	for (uintptr_t i = 0; i < THREAD_COUNT; i++)
		OK(pthread_create(&threads[i], NULL, take_and_export,
				  (void *)i));
	for (int i = 0; i < THREAD_COUNT; i++)
		OK(pthread_join(threads[i], NULL));
	OK(cudaFree(filler));
	OK(job_release());
	EQUAL(handle_count(), 0);
}
