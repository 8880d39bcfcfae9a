#include "napping.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Several times the test's POOL_SLEEP_MS. */
#define IDLE_TICK_COUNT 20

CUdeviceptr napping_block;

void
napping_start(void)
{
	void *block = job_malloc(NAPPING_BYTES);
	marked_write(block, NAPPING_BYTES, NAPPING_SEED);
	napping_block = (uintptr_t)block;
}

bool
napping_is_asleep(void)
{
	return job_stats(0).held_bytes == 0;
}

void
napping_wait(void)
{
	EVENTUALLY(napping_is_asleep());
}

void
napping_expect_none(void)
{
	uint64_t unmap_count = simgpu_call_count("cuMemUnmap");
	job_wait_for_ticks(IDLE_TICK_COUNT);
	EQUAL(simgpu_call_count("cuMemUnmap"), unmap_count);
	CHECK(!napping_is_asleep());
}

uint64_t
napping_wake_mark(void)
{
	return simgpu_call_count("cuMemCreate");
}

void
napping_finish(void)
{
	marked_expect((void *)napping_block, NAPPING_BYTES, NAPPING_SEED);
}

void *
napping_find(const char *route, const char *name, const char *suffix)
{
	char symbol[64];
	snprintf(symbol, sizeof(symbol), "%s%s", name, suffix);
	void *function = NULL;
	if (!strcmp(route, "dlsym"))
		function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
	else if (!strcmp(route, "default"))
		function = dlsym(RTLD_DEFAULT, symbol);
	else
		OK(cuGetProcAddress(
			name, &function, 12000,
			strstr(suffix, "_pt")
				? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
				: CU_GET_PROC_ADDRESS_LEGACY_STREAM,
			NULL));
	CHECK(function);
	return function;
}
