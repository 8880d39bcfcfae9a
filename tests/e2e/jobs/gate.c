/* Which calls wake a job, and which keep it awake. See napping.h. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "entry_points.h"
#include "napping.h"
#include "simgpu/future_calls.h"

/* A byte of the block that no mark covers. */
#define SPARE (napping_block + MIB)

/* The function by the route that the job's argument names. */
#define BY_ROUTE(linked, name, suffix)                                         \
	(strcmp(job_argument, "linked") ? (__typeof__(&(linked)))napping_find( \
						  job_argument, name, suffix)  \
					: (linked))

__typeof__(cuMemsetD8) cuMemsetD8_v2_ptds;
__typeof__(cuMemsetD8Async) cuMemsetD8Async_ptsz;

static void
expect_spare(uint8_t value)
{
	uint8_t byte;
	OK(cuCtxSynchronize());
	OK(cuMemcpyDtoH(&byte, SPARE, 1));
	EQUAL(byte, value);
}

JOB(calls_without_a_hook_wake_the_job)
{
	napping_start();
	WAKES(BY_ROUTE(cuMemsetD8, "cuMemsetD8", "_v2")(SPARE, 1, 1));
	expect_spare(1);
	WAKES(BY_ROUTE(cuMemsetD8_v2_ptds, "cuMemsetD8", "_v2_ptds")(SPARE, 2,
								     1));
	expect_spare(2);
	WAKES(BY_ROUTE(cuMemsetD8Async_ptsz, "cuMemsetD8Async",
		       "_ptsz")(SPARE, 3, 1, NULL));
	expect_spare(3);
	napping_finish();
}

JOB(calls_with_a_hook_wake_the_job)
{
	napping_start();
	unsigned type;
	WAKES(BY_ROUTE(cuPointerGetAttribute, "cuPointerGetAttribute",
		       "")(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, SPARE));
	EQUAL(type, CU_MEMORYTYPE_DEVICE);
	CUevent event;
	WAKES(BY_ROUTE(cuEventCreate, "cuEventCreate", "")(&event, 0));
	WAKES(marked_launch(SIMGPU_WRITE, SPARE, 1, 9, NULL));
	expect_spare(9);
	napping_finish();
}

static __typeof__(cuFutureRead) *
find_read(const char *route)
{
	return napping_find(route, "cuFutureRead", "");
}

JOB(an_unknown_call_wakes_the_job)
{
	napping_start();
	uint8_t byte;
	WAKES(find_read(job_argument)(&byte, napping_block, 1, NULL));
	EQUAL(byte, NAPPING_SEED);
}

/* This needs loader/front_driver.c. */
JOB(an_unknown_capture_call_wakes_the_job)
{
	napping_start();
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	CUresult (*begin)(CUstream, int) =
		napping_find(job_argument, "cuStreamBeginNovelty", "");
	WAKES(begin(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	napping_expect_none();
}

/* What idle TensorFlow calls, and then what a monitor does. */
static bool
make_passive_calls(CUcontext context, CUevent event)
{
	CUstreamCaptureStatus status;
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
	size_t sizes[2];
	int number;
	OK(BY_ROUTE(cuCtxSetCurrent, "cuCtxSetCurrent", "")(context));
	OK(BY_ROUTE(cuStreamIsCapturing, "cuStreamIsCapturing", "")(NULL,
								    &status));
	OK(BY_ROUTE(cuStreamQuery, "cuStreamQuery", "")(NULL));
	OK(BY_ROUTE(cuMemGetInfo, "cuMemGetInfo", "_v2")(&sizes[0], &sizes[1]));
	OK(cuInit(0));
	OK(cuEventQuery(event));
	OK(cuThreadExchangeStreamCaptureMode(&mode));
	OK(cuDevicePrimaryCtxGetState(0, &(unsigned){0}, &number));
	OK(cudaSetDevice(0));
	OK(cudaGetDeviceCount(&number));
	OK(cudaDeviceSynchronize());
	return true;
}

JOB(passive_calls_neither_wake_the_job_nor_keep_it_awake)
{
	napping_start();
	CUcontext context;
	CUevent event;
	OK(cudaSetDevice(0));
	OK(cuCtxGetCurrent(&context));
	OK(cuEventCreate(&event, 0));
	EVENTUALLY(make_passive_calls(context, event) && napping_is_asleep());
	uint64_t mark = napping_wake_mark();
	make_passive_calls(context, event);
	EQUAL(napping_wake_mark(), mark);
	napping_finish();
}

JOB(a_job_cleans_up_without_waking)
{
	napping_start();
	void *other = job_malloc(2 * MIB);
	void *host;
	CUmodule module;
	CUlibrary library;
	CUevent event;
	CUgraph graph;
	CUmemoryPool pool;
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	void *ordered = job_malloc_on(2 * MIB, stream);
	OK(cuMemAllocHost(&host, 1));
	OK(cuModuleLoadData(&module, ""));
	OK(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
	OK(cuEventCreate(&event, 0));
	OK(cuGraphCreate(&graph, 0));
	napping_wait();

	uint64_t mark = napping_wake_mark();
	OK(cudaFree(other));
	OK(cudaFreeAsync(ordered, stream));
	OK(cuDeviceGetDefaultMemPool(&pool, 0));
	OK(cuMemPoolTrimTo(pool, 0));
	OK(cuGraphDestroy(graph));
	OK(cuEventDestroy(event));
	OK(cuStreamDestroy(stream));
	OK(cuLibraryUnload(library));
	OK(cuModuleUnload(module));
	OK(cuMemFreeHost(host));
	OK(cudaDeviceReset());
	EQUAL(napping_wake_mark(), mark);
}

static void *
read_after_idling(void *unused)
{
	(void)unused;
	uint8_t byte;
	OK(cudaFree(NULL));
	OK(find_read("dlsym")(&byte, napping_block, 1, napping_expect_none));
	EQUAL(byte, NAPPING_SEED);
	return NULL;
}

/* The call has nothing on the GPU while it idles, so no fence shows it. */
JOB(a_call_that_is_inside_keeps_the_job_awake)
{
	napping_start();
	pthread_t thread;
	OK(pthread_create(&thread, NULL, read_after_idling, NULL));
	OK(pthread_join(thread, NULL));
	napping_wait();
	napping_finish();
}

static void
cancel_self(void)
{
	OK(pthread_cancel(pthread_self()));
	pthread_testcancel();
}

static void *
read_and_be_cancelled(void *unused)
{
	(void)unused;
	find_read("dlsym")(NULL, 0, 0, cancel_self);
	return NULL;
}

JOB(a_thread_that_is_cancelled_inside_lets_the_job_sleep)
{
	napping_start();
	pthread_t thread;
	void *result;
	OK(pthread_create(&thread, NULL, read_and_be_cancelled, NULL));
	OK(pthread_join(thread, &result));
	EQUAL(result, PTHREAD_CANCELED);
	WAKES(cuMemsetD8(SPARE, 1, 1));
	napping_finish();
}

#define ADDER_COUNT 4
#define ADDER_ROUND_COUNT 8

static pthread_barrier_t round_start;

static void *
add_each_round(void *index)
{
	CUdeviceptr counter = SPARE + (uintptr_t)index;
	for (int round = 0; round < ADDER_ROUND_COUNT; round++) {
		pthread_barrier_wait(&round_start);
		uint8_t byte;
		OK(cudaMemcpy(&byte, (void *)counter, 1,
			      cudaMemcpyDeviceToHost));
		EQUAL(byte, round);
		OK(cuMemsetD8(counter, byte + 1, 1));
		OK(cuStreamSynchronize(NULL));
		pthread_barrier_wait(&round_start);
	}
	return NULL;
}

/* Every other round begins as the pages start to leave. */
JOB(threads_that_meet_the_closed_gate_all_get_through)
{
	napping_start();
	OK(cuMemsetD8(SPARE, 0, ADDER_COUNT));
	pthread_t threads[ADDER_COUNT];
	OK(pthread_barrier_init(&round_start, NULL, ADDER_COUNT + 1));
	for (uintptr_t i = 0; i < ADDER_COUNT; i++)
		OK(pthread_create(&threads[i], NULL, add_each_round,
				  (void *)i));
	for (int round = 0; round < ADDER_ROUND_COUNT; round++) {
		uint64_t fence_count = simgpu_call_count("cuCtxRecordEvent");
		while (!napping_is_asleep() &&
		       (round % 2 ||
			simgpu_call_count("cuCtxRecordEvent") == fence_count))
			usleep(50);
		pthread_barrier_wait(&round_start);
		pthread_barrier_wait(&round_start);
	}
	for (int i = 0; i < ADDER_COUNT; i++)
		OK(pthread_join(threads[i], NULL));
	napping_finish();
}

static atomic_int callback_count;

/* A profiler may make a waking call from its callback. */
static CUresult
call_back(const char *call)
{
	const void *table;
	if (!strcmp(call, "cuMemUnmap") || !strcmp(call, "cuMemMap")) {
		EQUAL(cuGetExportTable(&table, &(CUuuid){0}),
		      CUDA_ERROR_NOT_SUPPORTED);
		callback_count++;
	}
	return CUDA_SUCCESS;
}

JOB(a_call_from_within_our_own_does_not_wait_for_itself)
{
	napping_start();
	simgpu_intercept(call_back);
	WAKES(cuMemsetD8(SPARE, 1, 1));
	napping_wait();
	napping_finish();
	CHECK(callback_count > 0);
}

static _Thread_local bool is_releasing;

static CUresult
call_back_at_release(const char *call)
{
	if (is_releasing && strstr(call, "cuDevicePrimaryCtxRelease") &&
	    callback_count++ == 0)
		EQUAL(cuMemsetD8(SPARE, 1, 1), CUDA_ERROR_NOT_PERMITTED);
	return CUDA_SUCCESS;
}

JOB(a_call_from_within_a_contexts_end_does_not_wait_for_itself)
{
	napping_start();
	CUcontext context;
	OK(cuDevicePrimaryCtxRetain(&context, 0));
	napping_wait();
	is_releasing = true;
	simgpu_intercept(call_back_at_release);
	OK(cuDevicePrimaryCtxRelease(0));
	CHECK(callback_count > 0);
	napping_finish();
}

JOB(a_child_of_a_sleeping_job_gets_the_drivers_error)
{
	napping_start();
	napping_wait();
	pid_t child = fork();
	if (child == 0)
		_exit(cuMemsetD8(SPARE, 1, 1) != CUDA_ERROR_NOT_INITIALIZED);
	int status;
	EQUAL(waitpid(child, &status, 0), child);
	OK(status);
	napping_finish();
}

/* POOL_WAKE_TIMEOUT_MS=0. The test fills the card at the first rendezvous. */
JOB(a_call_that_cannot_wake_the_job_never_reaches_the_driver)
{
	napping_start();
	uint64_t fill_count = simgpu_call_count("cuMemsetD8");
	uint64_t graph_count = simgpu_call_count("cuGraphCreate");
	napping_wait();
	job_rendezvous("asleep");
	CUgraph graph;
	CUstream stream;
	EQUAL(cuMemsetD8(SPARE, 1, 1), CUDA_ERROR_OUT_OF_MEMORY);
	EQUAL(cuGraphCreate(&graph, 0), CUDA_ERROR_OUT_OF_MEMORY);
	EQUAL(cuStreamCreate(&stream, 0), CUDA_ERROR_OUT_OF_MEMORY);
	EQUAL(simgpu_call_count("cuMemsetD8"), fill_count);
	EQUAL(simgpu_call_count("cuGraphCreate"), graph_count);
	job_rendezvous("refused");
	napping_finish();
	napping_wait();
}

/* This needs loader/forwarder.c, preloaded after us. */
JOB(another_preload_still_gets_its_calls)
{
	napping_start();
	int *count = dlsym(RTLD_DEFAULT, "forwarder_count");
	WAKES(BY_ROUTE(cuMemsetD8, "cuMemsetD8", "_v2")(SPARE, 1, 1));
	EQUAL(*count, 1);
	expect_spare(1);
}

JOB(an_unseen_write_to_a_sleeping_page_faults)
{
	napping_start();
	napping_wait();
	EQUAL(simgpu_fill_unseen(SPARE, 1, 1), CUDA_ERROR_ILLEGAL_ADDRESS);
}

/* The argument names a build of loader/unseen.c. */
static int (*open_plugin(int flags))(void *, CUdeviceptr, size_t)
{
	void *plugin = dlopen(job_argument, flags);
	CHECK(plugin);
	return dlsym(plugin, "unseen_read");
}

JOB(a_plugin_wakes_the_job)
{
	napping_start();
	uint8_t byte;
	int (*read_bytes)(void *, CUdeviceptr, size_t) = open_plugin(RTLD_LAZY);
	WAKES(read_bytes(&byte, napping_block, 1));
	EQUAL(byte, NAPPING_SEED);
}

static void
expect_to_stay_awake_for_plugin(int flags)
{
	uint8_t byte;
	int (*read_bytes)(void *, CUdeviceptr, size_t) = open_plugin(flags);
	napping_start();
	napping_expect_none();
	OK(read_bytes(&byte, napping_block, 1));
	EQUAL(byte, NAPPING_SEED);
}

JOB(a_lazy_plugin_keeps_the_job_awake)
{
	expect_to_stay_awake_for_plugin(RTLD_LAZY);
}

JOB(a_deeply_bound_plugin_keeps_the_job_awake)
{
	expect_to_stay_awake_for_plugin(RTLD_NOW | RTLD_DEEPBIND);
}

/* These two need loader/front_driver.c. */
JOB(a_newer_allocation_call_keeps_the_job_awake)
{
	job_driver_function("cuMemAlloc_v9");
	napping_start();
	napping_expect_none();
}

JOB(running_out_of_stubs_keeps_the_job_awake)
{
	for (int i = 0; i < 3000; i++)
		napping_find("proc_address", "cuNumbered", "");
	napping_start();
	napping_expect_none();
	napping_finish();
}

/* The argument names the variable. */
JOB(a_setting_comes_after_the_first_lookup)
{
	job_driver_function("cuMemsetD8_v2");
	OK(setenv(job_argument, strstr(job_argument, "SLEEP") ? "auto" : "1G",
		  1));
	cuInit(0);
}
