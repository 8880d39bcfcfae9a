/* A job whose sleeps the log and the commands describe. A Member drives it. */
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "job.h"

static void *first_block;
static uint64_t taken_bytes;

/* A sleep stops once the card's use has fallen under this, until it is 0. */
static _Atomic uint64_t stop_bytes;
static atomic_bool has_stopped;

static CUresult
stop_in_mid_move(const char *call)
{
	static atomic_bool was_over;
	if (strcmp(call, "cuMemUnmap") != 0 || stop_bytes == 0)
		return CUDA_SUCCESS;
	if (simgpu_used_bytes(0) >= stop_bytes) {
		was_over = true;
	} else if (was_over) {
		has_stopped = true;
		EVENTUALLY(stop_bytes == 0);
	}
	return CUDA_SUCCESS;
}

static void
map_by_itself(size_t size_bytes)
{
	CUmemAllocationProp properties = {
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
	CUmemGenericAllocationHandle handle;
	OK(cuMemCreate(&handle, size_bytes, &properties, 0));
}

static CUresult
touch(void)
{
	return cuMemsetD8((uintptr_t)first_block, 1, 1);
}

static uint64_t
take(size_t size_bytes)
{
	void *block;
	if (cudaMalloc(&block, size_bytes) != cudaSuccess)
		return 0;
	first_block = first_block ? first_block : block;
	taken_bytes += size_bytes;
	return 1;
}

static void
wake_and_exit(void)
{
	OK(touch());
	_exit(0);
}

static void
run_on_a_small_stack(void (*run)(void))
{
	size_t page_bytes = (size_t)getpagesize();
	/* A stub reads a little above its caller's frame. */
	char *start =
		mmap(NULL, 2 * page_bytes + 12 * KIB, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(start != MAP_FAILED);
	OK(mprotect(start, page_bytes, PROT_NONE));
	ucontext_t context;
	OK(getcontext(&context));
	context.uc_stack =
		(stack_t){.ss_sp = start + page_bytes, .ss_size = 12 * KIB};
	makecontext(&context, run, 0);
	setcontext(&context);
}

static uint64_t
obey(const char *verb, uint64_t number)
{
	static CUmodule module;
	void *managed;
	if (!strcmp(verb, "take"))
		return take(number * MIB);
	if (!strcmp(verb, "manage"))
		return cudaMallocManaged(&managed, number * MIB,
					 cudaMemAttachGlobal);
	if (!strcmp(verb, "load"))
		return cuModuleLoadData(&module, ".version 8.0");
	if (!strcmp(verb, "unload"))
		return cuModuleUnload(module);
	if (!strcmp(verb, "touch"))
		return touch();
	if (!strcmp(verb, "sleeping"))
		return job_stats(0).sleeping_bytes / MIB;
	if (!strcmp(verb, "spilled"))
		return job_stats(0).peak_spilled_bytes / MIB;
	if (!strcmp(verb, "wakes"))
		return job_stats(0).wakes;
	if (!strcmp(verb, "waited_ms"))
		return (uint64_t)(job_stats(0).waited_seconds * 1000);
	if (!strcmp(verb, "has_stopped"))
		return has_stopped;

	if (!strcmp(verb, "map")) {
		map_by_itself(number * MIB);
	} else if (!strcmp(verb, "cycle")) {
		for (uint64_t end = job_stats(0).wakes + number;
		     job_stats(0).wakes < end;) {
			EVENTUALLY(job_stats(0).sleeping_bytes == taken_bytes);
			OK(touch());
		}
	} else if (!strcmp(verb, "stop_at")) {
		stop_bytes = number * MIB;
		simgpu_intercept(stop_in_mid_move);
	} else {
		CHECK(!strcmp(verb, "small_stack"));
		run_on_a_small_stack(wake_and_exit);
	}
	return 0;
}

JOB(described_sleeper)
{
	job_serve(obey);
}
