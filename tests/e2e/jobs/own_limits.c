/*
 * The calls of TensorFlow's and JAX's stream-ordered allocators. The tests run
 * these from a copy of the program that has the framework's file name.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "job.h"

#define BLOCK_BYTES (16 * MIB)
#define MOST_BLOCKS 48

struct allocator {
	CUmemoryPool pool;
	CUstream stream;
	int count;
	CUdeviceptr blocks[MOST_BLOCKS];
};

static struct allocator
make_allocator(cuuint64_t threshold_bytes)
{
	struct allocator allocator = {0};
	OK(cudaFree(NULL));
	OK(cuDeviceGetDefaultMemPool(&allocator.pool, 0));
	OK(cuMemPoolSetAttribute(allocator.pool,
				 CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
				 &threshold_bytes));
	OK(cuStreamCreate(&allocator.stream, CU_STREAM_NON_BLOCKING));
	return allocator;
}

/* Prints how many MiB it got. */
static void
fill(struct allocator *allocator)
{
	CUresult result = CUDA_SUCCESS;
	while (result == CUDA_SUCCESS && allocator->count < MOST_BLOCKS) {
		result = cuMemAllocFromPoolAsync(
			&allocator->blocks[allocator->count], BLOCK_BYTES,
			allocator->pool, allocator->stream);
		allocator->count += result == CUDA_SUCCESS;
	}
	CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
	printf("%d\n", allocator->count * (int)(BLOCK_BYTES / MIB));
}

static void
empty(struct allocator *allocator)
{
	while (allocator->count > 0)
		OK(cuMemFreeAsync(allocator->blocks[--allocator->count],
				  allocator->stream));
}

/* The argument is the threshold in MiB. */
JOB(fill_an_allocator_twice)
{
	struct allocator allocator =
		make_allocator(strtoull(job_argument, NULL, 10) * MIB);
	fill(&allocator);
	empty(&allocator);
	fill(&allocator);
}

JOB(fill_two_virtual_devices)
{
	struct allocator first = make_allocator(64 * MIB);
	struct allocator second = make_allocator(160 * MIB);
	fill(&second);
	fill(&first);
}

JOB(fill_a_virtual_device_on_an_unknown_stream)
{
	struct allocator first = make_allocator(64 * MIB);
	make_allocator(160 * MIB);
	first.stream = CU_STREAM_LEGACY;
	fill(&first);
}

/* The argument is how many MiB of the free memory the threshold leaves. */
JOB(fill_an_allocator_with_a_reserve)
{
	size_t free_bytes;
	size_t total_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	struct allocator allocator = make_allocator(
		free_bytes - strtoull(job_argument, NULL, 10) * MIB);
	fill(&allocator);
}

/* The argument is the variable. */
JOB(choose_the_allocator_and_fill_it)
{
	const char *value = getenv(job_argument);
	CHECK(value);
	OK(setenv(job_argument, value, 1));
	struct allocator allocator = make_allocator(64 * MIB);
	fill(&allocator);
}

JOB(ask_for_unified_memory_late)
{
	OK(setenv("TF_FORCE_UNIFIED_MEMORY", "1", 1));
	make_allocator(64 * MIB);
}

/* The argument is the other library's path. */
JOB(another_library_allocates_beside_a_full_allocator)
{
	struct allocator allocator = make_allocator(64 * MIB);
	CUdeviceptr (*alloc_from)(CUmemoryPool, CUstream, size_t) =
		dlsym(dlopen(job_argument, RTLD_NOW), "plugin_alloc_from");
	CHECK(alloc_from);
	CUdeviceptr block =
		alloc_from(allocator.pool, allocator.stream, 256 * MIB);
	CHECK(block);
	fill(&allocator);
	CHECK(alloc_from(allocator.pool, allocator.stream, 256 * MIB));
	OK(cuMemFreeAsync(block, allocator.stream));
	fill(&allocator);
}

JOB(a_failed_call_changes_no_count)
{
	struct allocator allocator = make_allocator(64 * MIB);
	CUdeviceptr block;
	void *rest = job_malloc(1000 * MIB);
	EQUAL(cuMemAllocFromPoolAsync(&block, 48 * MIB, allocator.pool,
				      allocator.stream),
	      CUDA_ERROR_OUT_OF_MEMORY);
	OK(cudaFree(rest));
	fill(&allocator);

	CUgraph graph;
	OK(cuStreamBeginCapture(allocator.stream,
				CU_STREAM_CAPTURE_MODE_RELAXED));
	CHECK(cuMemFreeAsync(allocator.blocks[0], allocator.stream) !=
	      CUDA_SUCCESS);
	OK(cuStreamEndCapture(allocator.stream, &graph));
	fill(&allocator);
	empty(&allocator);
	fill(&allocator);
}
