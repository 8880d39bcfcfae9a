/* Blocks that are made of scattered free pages. Most run under POOL_LIMIT=1G.
 */
#include <string.h>

#include "job.h"

#define PART_COUNT 8
#define PART_BYTES (120 * MIB)
#define VIEW_BYTES (PART_COUNT / 2 * PART_BYTES - MIB)

static char *parts[PART_COUNT];

static void
give(void *block, cudaStream_t stream)
{
	OK(cudaFreeAsync(block, stream));
}

/* Nearly fills the cap, and frees every other part behind a write to it. */
static void
scatter(cudaStream_t stream)
{
	for (int i = 0; i < PART_COUNT; i++) {
		parts[i] = job_malloc_on(PART_BYTES, stream);
		job_write(parts[i], PART_BYTES, i, stream);
	}
	for (int i = 0; i < PART_COUNT; i += 2)
		give(parts[i], stream);
}

static void
expect_parts_intact(void)
{
	OK(cudaDeviceSynchronize());
	for (int i = 1; i < PART_COUNT; i += 2)
		job_expect(parts[i], PART_BYTES, i);
}

static struct simgpu_objects
objects(void)
{
	struct simgpu_objects found;
	simgpu_count_objects(&found);
	return found;
}

/* A stalled stream would hang any wait. */
JOB(a_view_needs_no_wait_and_then_no_call)
{
	cudaStream_t stream = job_stream(SIMGPU_STALLED);
	scatter(stream);
	uint64_t used_bytes = simgpu_used_bytes(0);
	char *block = job_malloc_on(VIEW_BYTES, stream);
	EQUAL(simgpu_used_bytes(0), used_bytes);
	EQUAL(simgpu_call_count("cuMemUnmap"), 0);

	uint64_t calls = simgpu_memory_call_count();
	for (int step = 0; step < 20; step++) {
		job_write(block, VIEW_BYTES, 0xbb, stream);
		give(block, stream);
		void *at_home = job_malloc_on(PART_BYTES, stream);
		job_write(at_home, PART_BYTES, 0xcc, stream);
		give(at_home, stream);
		block = job_malloc_on(VIEW_BYTES - step % 2 * 99 * MIB, stream);
		give(block, stream);
		block = job_malloc_on(VIEW_BYTES, stream);
	}
	EQUAL(simgpu_memory_call_count(), calls);

	job_write(block, VIEW_BYTES, 9, stream);
	OK(simgpu_set_pace(stream, SIMGPU_LAZY));
	expect_parts_intact();
	job_expect(block, VIEW_BYTES, 9);
}

/* The argument says whether the pool is to move pages instead. */
JOB(scattered_memory_serves_one_block)
{
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	scatter(stream);
	char *block = job_malloc_on(VIEW_BYTES, stream);
	job_write(block, VIEW_BYTES, 9, stream);
	expect_parts_intact();
	job_expect(block, VIEW_BYTES, 9);
	EQUAL(simgpu_call_count("cuMemUnmap") > 0,
	      strcmp(job_argument, "moved") == 0);
}

/* With no cap, where the pool could simply grow. */
JOB(a_roomy_card_is_not_used_for_fragments)
{
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	scatter(stream);
	for (size_t size_bytes = 130 * MIB; size_bytes < VIEW_BYTES;
	     size_bytes += 30 * MIB)
		give(job_malloc_on(size_bytes, stream), stream);
	COMPARE(simgpu_peak_used_bytes(0), <=,
		job_stats(0).peak_live_bytes * 106 / 100);
}

JOB(a_block_in_a_view_answers_queries)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	scatter(stream);
	CUdeviceptr block = (CUdeviceptr)job_malloc_on(VIEW_BYTES, stream);
	CUdeviceptr start;
	size_t size_bytes;
	for (size_t offset = 0; offset < VIEW_BYTES; offset += 7 * MIB + 1) {
		OK(cuMemGetAddressRange(&start, &size_bytes, block + offset));
		EQUAL(start, block);
		EQUAL(size_bytes, VIEW_BYTES);
	}
	/* Its pages' home addresses are nobody's. */
	EQUAL(cuMemGetAddressRange(&start, &size_bytes, (CUdeviceptr)parts[2]),
	      CUDA_ERROR_NOT_FOUND);
	EQUAL(cuMemFree((CUdeviceptr)parts[2]), CUDA_ERROR_INVALID_VALUE);
	EQUAL(cuMemFree(block + 2 * MIB), CUDA_ERROR_INVALID_VALUE);
	OK(cuMemFreeAsync(block, stream));
	EQUAL(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
	EQUAL(cuMemGetAddressRange(&start, &size_bytes, block),
	      CUDA_ERROR_NOT_FOUND);
}

JOB(a_later_peer_can_use_a_view)
{
	scatter(NULL);
	char *block = job_malloc(VIEW_BYTES);
	OK(cudaSetDevice(1));
	OK(cudaDeviceEnablePeerAccess(0, 0));
	job_write(block, VIEW_BYTES, 9, job_stream(SIMGPU_LAZY));
	OK(cudaDeviceSynchronize());
	job_expect(block, VIEW_BYTES, 9);
}

JOB(released_pages_leave_their_views)
{
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	scatter(stream);
	give(job_malloc_on(VIEW_BYTES, stream), stream);
	/* This one stays, in half of the view. */
	char *block = job_malloc_on(2 * PART_BYTES, stream);
	job_write(block, 2 * PART_BYTES, 9, stream);
	OK(job_release());
	EQUAL(simgpu_used_bytes(0), job_stats(0).live_bytes);
	expect_parts_intact();
	job_expect(block, 2 * PART_BYTES, 9);

	give(block, stream);
	for (int i = 1; i < PART_COUNT; i += 2)
		give(parts[i], stream);
	OK(job_release());
	EQUAL(simgpu_used_bytes(0), 0);
	EQUAL(objects().reservations, 0);
}

/* Frees a block in a view behind a write, and takes one of its pages. */
static void
spoil_view(cudaStream_t stream)
{
	scatter(stream);
	char *block = job_malloc_on(VIEW_BYTES - 8 * MIB, stream);
	job_write(block, VIEW_BYTES - 8 * MIB, 0xbb, stream);
	give(block, stream);
	job_malloc_on(2 * MIB, stream);
}

JOB(an_unused_view_is_changed_where_it_must_be)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	spoil_view(stream);
	uint64_t maps = simgpu_call_count("cuMemMap");
	char *block = job_malloc_on(VIEW_BYTES - 8 * MIB, stream);
	COMPARE(simgpu_call_count("cuMemMap") - maps - 1, <, 4);
	job_write(block, VIEW_BYTES - 8 * MIB, 9, stream);
	expect_parts_intact();
	job_expect(block, VIEW_BYTES - 8 * MIB, 9);
}

JOB(a_view_stays_while_work_may_use_it)
{
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	spoil_view(stream);
	job_malloc_on(VIEW_BYTES - 8 * MIB, stream);
	EQUAL(simgpu_call_count("cuMemUnmap"), 0);
	expect_parts_intact();
}

/* Each step leaves other parts free, and asks for another size. */
JOB(views_are_bounded)
{
	enum {
		COUNT = 48
	};
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	char *blocks[COUNT];
	for (int i = 0; i < COUNT; i++)
		blocks[i] = job_malloc_on(20 * MIB, stream);
	uint64_t random = 1;
	for (int step = 0; step < 150; step++) {
		int count = 0;
		for (int i = 0; i < COUNT; i++) {
			random = random * 6364136223846793005u + 1;
			if (random >> 62 == 0) {
				give(blocks[i], stream);
				blocks[i] = NULL;
				count++;
			}
		}
		give(job_malloc_on((size_t)count * 20 * MIB + 512, stream),
		     stream);
		COMPARE(objects().mappings, <=, 5 * objects().handles);
		for (int i = 0; i < COUNT; i++)
			if (!blocks[i])
				blocks[i] = job_malloc_on(20 * MIB, stream);
	}
	COMPARE(simgpu_call_count("cuMemMap"), >, 10 * objects().handles);
}

/* Under GROWTH_MODE=fixed. */
JOB(an_idle_pass_leaves_one_run_after_views)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	scatter(stream);
	give(job_malloc_on(VIEW_BYTES, stream), stream);
	OK(job_defragment());
	struct vrampool_stats stats = job_stats(0);
	COMPARE(stats.largest_free_bytes, >=, stats.pool_free_bytes * 98 / 100);
	EQUAL(objects().mappings, objects().handles);
	expect_parts_intact();
}
