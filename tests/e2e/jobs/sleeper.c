/* A job with live, marked blocks, which tests/support/member.py drives. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "marked.h"

#define BLOCK_LIMIT 256

static struct {
	void *start;
	size_t size_bytes;
} blocks[BLOCK_LIMIT];
static size_t block_count;

static atomic_bool is_busy;
static _Atomic uint64_t launch_count;

/* Gives 0 if it is refused. */
static uint64_t
take(uint64_t mib)
{
	CHECK(block_count < BLOCK_LIMIT);
	void *start;
	if (cudaMalloc(&start, mib * MIB) != cudaSuccess)
		return 0;
	marked_write(start, mib * MIB, 7 * block_count);
	blocks[block_count].start = start;
	blocks[block_count++].size_bytes = mib * MIB;
	return 1;
}

/* Gives the error of a first call, or else checks every block and gives 0. */
static uint64_t
check(void)
{
	uint8_t byte;
	CUresult result = cuMemcpyDtoH(&byte, (uintptr_t)blocks[0].start, 1);
	for (size_t i = 0; result == CUDA_SUCCESS && i < block_count; i++)
		marked_expect(blocks[i].start, blocks[i].size_bytes, 7 * i);
	return result;
}

static void *
keep_launching(void *unused)
{
	(void)unused;
	OK(cudaFree(NULL));
	for (; is_busy; launch_count++) {
		OK(marked_launch(SIMGPU_ADD, (uintptr_t)blocks[0].start, 64, 0,
				 NULL));
		OK(cuStreamSynchronize(NULL));
		job_sleep_ms(1);
	}
	return NULL;
}

/* Starts or stops a thread that launches on the first block. */
static uint64_t
set_busy(bool wants_busy)
{
	static pthread_t thread;
	uint64_t count = launch_count;
	is_busy = wants_busy;
	if (!wants_busy)
		return (uint64_t)pthread_join(thread, NULL);
	OK(pthread_create(&thread, NULL, keep_launching, NULL));
	EVENTUALLY(launch_count > count);
	return 0;
}

static uint64_t
obey(const char *verb, uint64_t number)
{
	if (!strcmp(verb, "take"))
		return take(number);
	if (!strcmp(verb, "drop"))
		return cudaFree(blocks[--block_count].start);
	if (!strcmp(verb, "check"))
		return check();
	if (!strcmp(verb, "busy"))
		return set_busy(number);
	if (!strcmp(verb, "launches"))
		return launch_count;
	if (!strcmp(verb, "held"))
		return job_stats(0).held_bytes / MIB;
	if (!strcmp(verb, "card"))
		return simgpu_used_bytes(0) / MIB;
	CHECK(!strcmp(verb, "free"));
	return job_free_mib();
}

JOB(sleeper)
{
	job_serve(obey);
}
