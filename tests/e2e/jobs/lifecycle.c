/* Contexts, fork, exit, and calls that are wrong. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

static void
allocate_each_size(int value)
{
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		void *block = job_malloc(job_sizes[i]);
		job_write(block, job_sizes[i], value, NULL);
		job_expect(block, job_sizes[i], value);
	}
}

JOB(a_reset_frees_everything_and_the_pool_goes_on)
{
	for (int round = 1; round <= 20; round++) {
		allocate_each_size(round);
		void *pitched;
		size_t pitch;
		OK(cudaMallocPitch(&pitched, &pitch, 4096, 4096));
		cudaStream_t stream = job_stream(SIMGPU_HELD);
		OK(cudaFreeAsync(job_malloc(5 * MIB), stream));
		OK(cudaDeviceReset());
		EQUAL(job_stats(0).live_bytes, 0);
		EQUAL(job_stats(0).held_bytes, 0);
		EQUAL(simgpu_used_bytes(0), 0);
	}
}

JOB(only_the_last_release_ends_the_primary_context)
{
	OK(cuInit(0));
	for (int round = 0; round < 100; round++) {
		CUcontext context;
		CUdeviceptr block;
		OK(cuDevicePrimaryCtxRetain(&context, 0));
		OK(cuDevicePrimaryCtxRetain(&context, 0));
		OK(cuCtxSetCurrent(context));
		OK(cuMemAlloc(&block, job_sizes[round % JOB_SIZE_COUNT]));
		OK(cuDevicePrimaryCtxRelease(0));
		OK(cuMemsetD8(block, 1, 1));
		COMPARE(job_stats(0).live_bytes, >, 0);
		OK(cuDevicePrimaryCtxRelease(0));
		EQUAL(job_stats(0).held_bytes, 0);
	}
}

static CUcontext
create_context(void)
{
	CUcontext context;
#if CUDA_VERSION >= 13000
	OK(cuCtxCreate(&context, NULL, 0, 0));
#else
	OK(cuCtxCreate(&context, 0, 0));
#endif
	return context;
}

JOB(each_context_keeps_its_own_blocks)
{
	OK(cuInit(0));
	CUcontext contexts[2];
	CUdeviceptr blocks[2];
	for (int i = 0; i < 2; i++) {
		contexts[i] = create_context();
		OK(cuMemAlloc(&blocks[i], 3000));
	}
	EQUAL(job_stats(0).live_bytes, 6000);
	OK(cuCtxDestroy(contexts[0]));
	EQUAL(job_stats(0).live_bytes, 3000);
	OK(cuMemsetD8(blocks[1], 1, 3000));
	OK(cuMemAlloc(&blocks[0], 3000));
	OK(cuCtxSynchronize());
	OK(cuCtxDestroy(contexts[1]));
	EQUAL(job_stats(0).held_bytes, 0);
}

JOB(ordered_blocks_outlive_a_reset)
{
	void *block = job_malloc_on(3000, NULL);
	job_write(block, 3000, 9, NULL);
	OK(cudaDeviceSynchronize());
	OK(cudaDeviceReset());
	allocate_each_size(1);
	job_expect(block, 3000, 9);
	OK(cudaFree(block));
}

JOB(bad_frees_get_the_drivers_answer)
{
	for (int i = 0; i < 5 * JOB_SIZE_COUNT; i++) {
		size_t size_bytes = job_sizes[i % JOB_SIZE_COUNT];
		char *block = job_malloc(size_bytes);
		char *neighbour = job_malloc(size_bytes);
		job_write(neighbour, size_bytes, 5, NULL);
		EQUAL(cudaFree(block + 512), cudaErrorInvalidValue);
		OK(cudaFree(block));
		EQUAL(cudaFree(block), cudaErrorInvalidValue);
		EQUAL(cudaFreeAsync(block, NULL), cudaErrorInvalidValue);
		job_expect(neighbour, size_bytes, 5);
		OK(cudaFree(neighbour));
	}
	int on_the_stack;
	EQUAL(cudaFree(&on_the_stack), cudaErrorInvalidValue);
	EQUAL(cuMemAlloc(NULL, 1), CUDA_ERROR_INVALID_VALUE);
	CUdeviceptr address;
	EQUAL(cuMemAlloc(&address, 0), CUDA_ERROR_INVALID_VALUE);
	OK(cuCtxSetCurrent(NULL));
	EQUAL(cuMemAlloc(&address, 1), CUDA_ERROR_INVALID_CONTEXT);
	EQUAL(job_stats(0).live_bytes, 0);
}

JOB(a_plain_block_cannot_be_unmapped)
{
	void *block = job_malloc(2 * MIB);
	EQUAL(cuMemUnmap((uintptr_t)block, 2 * MIB), CUDA_ERROR_INVALID_VALUE);
	job_write(block, 2 * MIB, 1, NULL);
	job_expect(block, 2 * MIB, 1);
}

/* The size is no multiple of a page, so neighbours may share one. */
JOB(a_release_spares_the_neighbours_of_freed_blocks)
{
	const size_t size_bytes = 5 * MIB + 512;
	void *blocks[4];
	for (int i = 0; i < 4; i++) {
		blocks[i] = job_malloc(size_bytes);
		job_write(blocks[i], size_bytes, i, NULL);
	}
	uint64_t used_bytes = simgpu_used_bytes(0);
	OK(cudaFree(blocks[0]));
	OK(cudaFree(blocks[2]));
	OK(job_release());
	COMPARE(simgpu_used_bytes(0), <, used_bytes);

	for (int i = 1; i < 4; i += 2) {
		job_expect(blocks[i], size_bytes, i);
		CUdeviceptr base;
		size_t found_bytes;
		OK(cuMemGetAddressRange(&base, &found_bytes,
					(uintptr_t)blocks[i] + MIB));
		EQUAL(base, (uintptr_t)blocks[i]);
		EQUAL(found_bytes, size_bytes);
	}
}

JOB(queries_describe_the_callers_block)
{
	const size_t sizes[] = {3000, 600 * KIB, 100 * MIB + 8};
	unsigned long long last_id = 0;
	for (int i = 0; i < 15; i++) {
		size_t size_bytes = sizes[i % 3];
		void *pad = job_malloc(size_bytes);
		CUdeviceptr block = (uintptr_t)job_malloc(size_bytes);
		CUdeviceptr start;
		size_t size;
		unsigned long long id;
		for (size_t part = 0; part < 3; part++) {
			CUdeviceptr inside =
				block + (size_bytes - 1) * part / 2;
			OK(cuMemGetAddressRange(&start, &size, inside));
			CHECK(start == block && size == size_bytes);

			CUpointer_attribute asked[] = {
				CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
				CU_POINTER_ATTRIBUTE_RANGE_SIZE,
				CU_POINTER_ATTRIBUTE_BUFFER_ID};
			OK(cuPointerGetAttributes(
				3, asked, (void *[]){&start, &size, &id},
				inside));
			CHECK(start == block && size == size_bytes);
		}
		COMPARE(id, >, last_id);
		last_id = id;
		CUmemGenericAllocationHandle handle;
		CHECK(cuMemRetainAllocationHandle(&handle, (void *)block));
		OK(cudaFree((void *)block));
		CHECK(cuMemGetAddressRange(&start, &size, block));
		OK(cudaFree(pad));
	}
}

static void
expect_child_to_succeed(pid_t child)
{
	int status;
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
}

JOB(a_child_forked_before_cuda_has_its_own_pool)
{
	pid_t child = fork();
	if (child == 0) {
		OK(cudaFree(job_malloc(50 * MIB)));
		EVENTUALLY(simgpu_used_bytes(0) == 0);
		_exit(0);
	}
	expect_child_to_succeed(child);
	job_malloc(10 * MIB);
}

static void *
churn_for_ever(void *unused)
{
	(void)unused;
	for (size_t i = 0;; i++) {
		void *block;
		if (cudaMalloc(&block, (i % 50 + 1) * MIB) == cudaSuccess)
			cudaFree(block);
	}
	return NULL;
}

static void
start_churning(void)
{
	pthread_t thread;
	OK(pthread_create(&thread, NULL, churn_for_ever, NULL));
	OK(pthread_detach(thread));
}

JOB(a_child_forked_later_neither_hangs_nor_logs)
{
	void *kept = job_malloc(3000);
	start_churning();
	for (int i = 0; i < 50; i++) {
		pid_t child = fork();
		if (child == 0) {
			CUdeviceptr block;
			CHECK(cuMemAlloc(&block, 3000) != CUDA_SUCCESS);
			CHECK(cudaFree(kept) != cudaSuccess);
			_exit(0);
		}
		expect_child_to_succeed(child);
	}
	OK(cudaFree(kept));
}

static void *late_block;

__attribute__((destructor)) static void
free_late(void)
{
	if (late_block)
		cudaFree(late_block);
}

JOB(exit_while_the_pool_is_busy)
{
	late_block = job_malloc(3000);
	OK(cudaFree(job_malloc(8 * GIB)));
	job_sleep_ms((int)strtol(job_argument, NULL, 10));
	exit(42);
}

JOB(clear_the_environment_first)
{
	static const char *const ours[] = {"POOL_LIMIT", "POOL_LOG"};
	for (int i = 0; i < 2; i++)
		OK(unsetenv(ours[i]));
	void *block;
	EQUAL(cudaMalloc(&block, 2 * GIB), cudaErrorMemoryAllocation);
}

JOB(reuse_every_descriptor)
{
	job_malloc(MIB);
	int own = open(job_argument, O_WRONLY | O_CREAT, 0600);
	for (int descriptor = 3; descriptor < 64; descriptor++) {
		char link[64];
		char path[256] = "";
		snprintf(link, sizeof(link), "/proc/self/fd/%d", descriptor);
		if (readlink(link, path, sizeof(path) - 1) > 0 &&
		    strstr(path, "log.jsonl"))
			dup2(own, descriptor);
	}
}
