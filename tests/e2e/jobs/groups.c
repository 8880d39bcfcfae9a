/* Several processes on one card. The test drives these through stdin. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job.h"

#define BLOCK_LIMIT 4096

static void *blocks[BLOCK_LIMIT];
static int block_count;

static bool
take(uint64_t mib)
{
	CHECK(block_count < BLOCK_LIMIT);
	cudaError_t error = cudaMalloc(&blocks[block_count], mib * MIB);
	CHECK(error == cudaSuccess || error == cudaErrorMemoryAllocation);
	block_count += error == cudaSuccess;
	return error == cudaSuccess;
}

static void
drop_all(void)
{
	while (block_count > 0)
		OK(cudaFree(blocks[--block_count]));
}

static uint64_t
fill(uint64_t mib)
{
	uint64_t total_mib = 0;
	while (take(mib))
		total_mib += mib;
	return total_mib;
}

/* Grows and shrinks all the time. With 0 rounds it never ends. */
static uint64_t
race(uint64_t rounds)
{
	uint64_t successes = 0;
	for (uint64_t round = 1; round != rounds; round++) {
		successes +=
			take(2 + 2 * ((round * 7 + (uint64_t)getpid()) % 40));
		if (round % 5 == 0) {
			drop_all();
			OK(job_release());
		}
	}
	drop_all();
	return successes;
}

/* NVML's total (0), free (1) or used (2) on its first card, by both forms. */
static uint64_t
nvml_mib(uint64_t field)
{
	void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
	CHECK(nvml);
	int (*start)(void) = dlsym(nvml, "nvmlInit_v2");
	int (*find)(unsigned, void **) =
		dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
	int (*ask)(void *, void *) = dlsym(nvml, "nvmlDeviceGetMemoryInfo");
	int (*ask_v2)(void *, void *) =
		dlsym(nvml, "nvmlDeviceGetMemoryInfo_v2");
	void *card;
	uint64_t first[3];
	uint64_t second[5] = {sizeof(second) | 2 << 24};
	OK(start());
	OK(find(0, &card));
	OK(ask(card, first));
	OK(ask_v2(card, second));
	EQUAL(first[field], second[field == 0 ? 1 : field + 2]);
	return first[field] / MIB;
}

/*
 * Call it before CUDA is used. The child takes that much, and
 * lives as long as its parent.
 */
static uint64_t
fork_worker(uint64_t mib)
{
	int ends[2];
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	char has_taken = 0;
	if (fork() == 0) {
		close(ends[0]);
		has_taken = (char)take(mib);
		EQUAL(write(ends[1], &has_taken, 1), 1);
		_exit((int)read(ends[1], &has_taken, 1));
	}
	EQUAL(read(ends[0], &has_taken, 1), 1);
	return (uint64_t)has_taken;
}

/* No descriptor from that number on can be opened. */
static uint64_t
limit_descriptors(uint64_t count)
{
	return (uint64_t)setrlimit(RLIMIT_NOFILE,
				   &(struct rlimit){count, count});
}

static uint64_t
run_command(const char *verb, uint64_t number)
{
	if (strcmp(verb, "take") == 0)
		return take(number);
	if (strcmp(verb, "fill") == 0)
		return fill(number);
	if (strcmp(verb, "race") == 0)
		return race(number);
	if (strcmp(verb, "free") == 0)
		return job_free_mib();
	if (strcmp(verb, "nvml") == 0)
		return nvml_mib(number);
	if (strcmp(verb, "used") == 0)
		return simgpu_used_bytes(0) / MIB;
	if (strcmp(verb, "peak") == 0)
		return simgpu_peak_used_bytes(0) / MIB;
	if (strcmp(verb, "device") == 0)
		return cudaSetDevice((int)number);
	if (strcmp(verb, "fork") == 0)
		return fork_worker(number);
	if (strcmp(verb, "descriptors") == 0)
		return limit_descriptors(number);
	if (strcmp(verb, "file_size") == 0)
		return (uint64_t)setrlimit(RLIMIT_FSIZE,
					   &(struct rlimit){number, number});
	if (strcmp(verb, "module") == 0) {
		CUmodule module;
		return cuModuleLoadData(&module, ".version 8.0");
	}
	CHECK(strcmp(verb, "drop") == 0);
	drop_all();
	return 0;
}

JOB(member)
{
	job_serve(run_command);
}
