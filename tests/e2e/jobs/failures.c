/*
 * Fails each driver call, or each request for host memory, in turn. Every trial
 * is a fresh process, so that first uses fail too.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

#define HOST "host"
#define BLOCK_COUNT 6

static const char *const call_names[] = {
#define ROW(form, name, ...) "cu" #name,
#include "simgpu/entry_points.inc"
#undef ROW
};

#define NAME_COUNT (sizeof(call_names) / sizeof(*call_names))

static unsigned failure_count;

/* Only one call fails, so whatever it spoils must work the next time. */
#define STEP(call)                                                             \
	do {                                                                   \
		CUresult first = (call);                                       \
		if (first != CUDA_SUCCESS) {                                   \
			EQUAL(++failure_count, 1);                             \
			CHECK(first == injected ||                             \
			      first == CUDA_ERROR_OUT_OF_MEMORY);              \
			OK(call);                                              \
		}                                                              \
	} while (0)

static CUresult injected = CUDA_ERROR_OUT_OF_MEMORY;

static struct {
	CUdeviceptr address;
	size_t size_bytes;
} blocks[BLOCK_COUNT];

static void
take(int i, size_t size_bytes, CUstream stream, bool is_ordered)
{
	CUdeviceptr *address = &blocks[i].address;
	blocks[i].size_bytes = size_bytes;
	STEP(is_ordered ? cuMemAllocAsync(address, size_bytes, stream)
			: cuMemAlloc(address, size_bytes));
	STEP(cuMemsetD8Async(*address, (unsigned char)(i + 1), size_bytes,
			     stream));
}

static void
verify(int i)
{
	for (size_t part = 0; part < 3; part++) {
		unsigned char found;
		STEP(cuMemcpyDtoH(&found,
				  blocks[i].address +
					  (blocks[i].size_bytes - 1) * part / 2,
				  1));
		EQUAL(found, i + 1);
	}
}

static void
use_other_routes(void)
{
	CUdeviceptr address;
	size_t size_bytes;
	STEP(cuMemAllocPitch(&address, &size_bytes, 4096, 1024, 4));
	STEP(cuMemFree(address));
	STEP(cuMemAllocManaged(&address, MIB, CU_MEM_ATTACH_GLOBAL));
	STEP(cuMemFree(address));

	CUarray array;
	STEP(cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){
					   512, 512, CU_AD_FORMAT_FLOAT, 1}));
	STEP(cuArrayDestroy(array));

	CUmemGenericAllocationHandle handle;
	CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
					  .location.type =
						  CU_MEM_LOCATION_TYPE_DEVICE};
	STEP(cuMemAddressReserve(&address, 2 * MIB, 0, 0, 0));
	STEP(cuMemCreate(&handle, 2 * MIB, &properties, 0));
	STEP(cuMemMap(address, 2 * MIB, 0, handle, 0));
	STEP(cuMemRelease(handle));
	STEP(cuMemUnmap(address, 2 * MIB));
	STEP(cuMemAddressFree(address, 2 * MIB));
	STEP(cuMemGetInfo(&size_bytes, &(size_t){0}));
}

static void
capture_something(CUstream stream)
{
	CUgraph graph;
	STEP(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	STEP(cuStreamEndCapture(stream, &graph));
	STEP(cuGraphDestroy(graph));
}

/* Under POOL_LIMIT=64M, so that the last large block needs room to be made. */
static void
work(void)
{
	CUcontext context;
	CUstream stream;
	STEP(cuDevicePrimaryCtxRetain(&context, 0));
	STEP(cuCtxSetCurrent(context));
	STEP(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	OK(simgpu_set_pace(stream, SIMGPU_HELD));

	take(0, 3000, stream, false);
	take(1, 600 * KIB, stream, false);
	take(2, 6 * MIB, stream, false);
	take(3, 3 * MIB, stream, false);
	take(4, 6 * MIB, stream, true);
	take(5, 3000, stream, true);
	STEP(cuMemFreeAsync(blocks[4].address, stream));
	STEP(cuMemFree(blocks[2].address));
	take(2, 10 * MIB, NULL, false);
	STEP(cuMemFreeAsync(blocks[2].address, NULL));
	OK(job_defragment());
	capture_something(stream);
	use_other_routes();
	take(2, 14 * MIB, NULL, false);
	take(4, 4 * MIB, stream, true);

	STEP(cuCtxSynchronize());
	for (int i = 0; i < BLOCK_COUNT; i++) {
		verify(i);
		STEP(cuMemFree(blocks[i].address));
	}
	STEP(cuStreamDestroy(stream));
	OK(job_release());
}

static void
expect_no_leak(void)
{
	OK(cuCtxSynchronize());
	OK(job_release());
	struct vrampool_stats stats = job_stats(0);
	EQUAL(stats.live_bytes, 0);
	EQUAL(stats.held_bytes, 0);
	EQUAL(simgpu_used_bytes(0), 0);
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	EQUAL(objects.allocations + objects.handles + objects.mappings, 0);

	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
	OK(cuThreadExchangeStreamCaptureMode(&mode));
	EQUAL(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static uint64_t
arm(const char *name, uint64_t nth)
{
	if (strcmp(name, HOST) != 0) {
		simgpu_fail_call(name, nth, injected);
		return simgpu_call_count(name);
	}
	uint64_t (*arm_host)(uint64_t) =
		dlsym(RTLD_DEFAULT, "host_failure_arm");
	CHECK(arm_host);
	return arm_host(nth);
}

/* With `counts`, the trial fails nothing and counts the calls of each name. */
static bool
try_once(const char *const *names, size_t name_count, uint64_t nth,
	 uint64_t *counts)
{
	pid_t child = fork();
	if (child == 0) {
		OK(cuInit(0));
		uint64_t before[NAME_COUNT];
		for (size_t i = 0; i < name_count; i++)
			before[i] = arm(names[i], nth);
		work();
		for (size_t i = 0; i < name_count; i++) {
			uint64_t after = arm(names[i], 0);
			if (counts)
				counts[i] = after - before[i];
		}
		expect_no_leak();
		_exit(0);
	}
	int status;
	EQUAL(waitpid(child, &status, 0), child);
	if (status != 0)
		fprintf(stderr, "that was with call %llu of %s failing\n",
			(unsigned long long)nth, names[0]);
	return status == 0;
}

static void
sweep(const char *const *names, size_t name_count, uint64_t stride)
{
	uint64_t *counts =
		mmap(NULL, NAME_COUNT * sizeof(*counts), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(counts != MAP_FAILED);
	CHECK(try_once(names, name_count, 0, counts));

	unsigned trial_count = 0;
	unsigned failed_count = 0;
	for (size_t i = 0; i < name_count; i++) {
		if (i > 0 && strcmp(names[i], names[i - 1]) == 0)
			continue;
		for (uint64_t nth = 1; nth <= counts[i]; nth += stride) {
			failed_count += !try_once(&names[i], 1, nth, NULL);
			trial_count++;
		}
	}
	printf("%u trials\n", trial_count);
	EQUAL(failed_count, 0);
	COMPARE(trial_count, >, 5);
}

/* The argument is CODE:STRIDE; a stride of 1 leaves no call out. */
JOB(each_driver_call_fails_in_turn)
{
	char *rest;
	injected = (CUresult)strtoul(job_argument, &rest, 10);
	sweep(call_names, NAME_COUNT, strtoull(rest + 1, NULL, 10));
}

JOB(each_host_allocation_fails_in_turn)
{
	sweep((const char *const[]){HOST}, 1, 1);
}
