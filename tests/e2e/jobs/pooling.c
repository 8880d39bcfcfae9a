/* Reuse, growth modes, defragmentation and giving back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

#define SQUARES 64
#define SQUARE_BYTES (64 * MIB)

static void *squares[SQUARES];

static void
make_checkerboard(void)
{
	for (int i = 0; i < SQUARES; i++) {
		squares[i] = job_malloc(SQUARE_BYTES);
		job_write(squares[i], SQUARE_BYTES, i + 1, NULL);
	}
	for (int i = 0; i < SQUARES; i += 2)
		OK(cudaFree(squares[i]));
}

static void
fill_the_holes_at_once(void)
{
	size_t size_bytes = SQUARES / 2 * SQUARE_BYTES - 4 * MIB;
	void *block = job_malloc(size_bytes);
	job_write(block, size_bytes, 0xee, NULL);
	for (int i = 1; i < SQUARES; i += 2)
		job_expect(squares[i], SQUARE_BYTES, i + 1);
	job_expect(block, size_bytes, 0xee);
	COMPARE(simgpu_peak_used_bytes(0), <=, 4 * GIB);
	EQUAL(job_stats(0).refusals, 0);
}

JOB(checkerboard_is_defragmented_when_idle)
{
	make_checkerboard();
	COMPARE(job_stats(0).peak_fragmentation_percent, >, 70);
	EVENTUALLY(job_stats(0).defrag_passes > 0 &&
		   job_stats(0).fragmentation_percent < 5 &&
		   job_stats(0).held_bytes == 4 * GIB);
	EQUAL(job_stats(0).largest_free_bytes, 2 * GIB);
	/* The pass is logged just after it ends, with the figures of then. */
	if (strcmp(job_argument, "logged") == 0)
		job_wait_for_ticks(1);
	fill_the_holes_at_once();
}

JOB(checkerboard_is_defragmented_on_demand)
{
	make_checkerboard();
	COMPARE(job_stats(0).fragmentation_percent, >, 70);
	fill_the_holes_at_once();
}

JOB(checkerboard_is_defragmented_when_asked)
{
	make_checkerboard();
	OK(job_defragment());
	COMPARE(job_stats(0).fragmentation_percent, <, 5);
	OK(job_release());
	EQUAL(simgpu_used_bytes(0), 2 * GIB);
	fill_the_holes_at_once();
}

JOB(floor_is_taken_at_first_and_kept)
{
	uint64_t floor_bytes = strtoull(job_argument, NULL, 10) * MIB;
	OK(cudaFree(NULL));
	EQUAL(simgpu_used_bytes(0), 0);

	void *first = job_malloc(2 * MIB);
	OK(job_defragment());
	EQUAL(simgpu_used_bytes(0), max_u64(floor_bytes, 2 * MIB));
	void *rest = job_malloc(998 * MIB);
	EQUAL(simgpu_used_bytes(0), 1000 * MIB);

	OK(cudaFree(first));
	OK(cudaFree(rest));
	EVENTUALLY(simgpu_used_bytes(0) == floor_bytes);
}

JOB(floor_is_lent_and_taken_back)
{
	job_malloc(2 * MIB);
	void *pitched;
	size_t pitch;
	OK(cudaMallocPitch(&pitched, &pitch, MIB, 600));
	COMPARE(simgpu_peak_used_bytes(0), <=, GIB);
	OK(cudaFree(pitched));
	EVENTUALLY(simgpu_used_bytes(0) == GIB);
}

static void
churn(size_t size_bytes, int count)
{
	for (int i = 0; i < count; i++)
		OK(cudaFree(job_malloc(size_bytes)));
}

/* Ends with 1 GiB live and 3 GiB freed, then makes no further call. */
JOB(free_most_and_go_quiet)
{
	void *kept = job_malloc(GIB);
	job_write(kept, GIB, 7, NULL);
	churn(3 * GIB, 4);
	job_rendezvous("quiet");
	job_expect(kept, GIB, 7);
}

JOB(watch_the_card)
{
	uint64_t used_bytes = strtoull(job_argument, NULL, 10) * MIB;
	size_t free_bytes;
	size_t total_bytes;
	EVENTUALLY(cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess &&
		   total_bytes - free_bytes == used_bytes);
}

JOB(pending_work_is_not_idle)
{
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	void *kept = job_malloc(2 * MIB);
	job_write(kept, 2 * MIB, 1, stream);
	OK(cudaFreeAsync(job_malloc_on(GIB, stream), stream));
	job_wait_for_ticks(20);
	EQUAL(job_stats(0).defrag_passes, 0);
	COMPARE(simgpu_used_bytes(0), >, GIB);

	OK(simgpu_set_pace(stream, SIMGPU_LAZY));
	EVENTUALLY(simgpu_used_bytes(0) == 2 * MIB);
}

JOB(the_drivers_pool_is_trimmed_when_idle)
{
	OK(cudaFreeAsync(job_malloc_on(GIB, NULL), NULL));
	EVENTUALLY(simgpu_used_bytes(0) == 0);
	EQUAL(job_stats(0).held_bytes, 0);
}

static void
cycle(bool is_ordered, cudaStream_t stream)
{
	void *blocks[JOB_SIZE_COUNT];
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		blocks[i] = is_ordered ? job_malloc_on(job_sizes[i], stream)
				       : job_malloc(job_sizes[i]);
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		OK(is_ordered ? cudaFreeAsync(blocks[i], stream)
			      : cudaFree(blocks[i]));
}

static void
check_warm_cycles(bool is_ordered, cudaStream_t stream, uint64_t waits_each)
{
	for (int i = 0; i < 2000; i++)
		cycle(is_ordered, stream);
	uint64_t memory_calls = simgpu_memory_call_count();
	uint64_t waits = simgpu_wait_call_count();
	uint64_t hits = job_stats(0).pool_hits;
	for (int i = 0; i < 1000; i++)
		cycle(is_ordered, stream);
	EQUAL(simgpu_memory_call_count(), memory_calls);
	EQUAL(simgpu_wait_call_count() - waits, waits_each * 3000);
	EQUAL(job_stats(0).pool_hits - hits, 3000);
}

JOB(warm_ordered_pairs_stay_out_of_the_driver)
{
	check_warm_cycles(true, job_stream(SIMGPU_HELD), 0);
	check_warm_cycles(true, NULL, 0);
	check_warm_cycles(true, cudaStreamPerThread, 0);
}

JOB(warm_plain_pairs_stay_out_of_the_driver)
{
	check_warm_cycles(false, NULL, strtoull(job_argument, NULL, 10));
}

JOB(one_off_sizes_go_straight_back)
{
	void *blocks[50];
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 50; i++)
			blocks[i] = job_malloc(20 * MIB);
		for (int i = 0; i < 50; i++)
			OK(cudaFree(blocks[i]));
		EQUAL(simgpu_used_bytes(0), 0);
	}
}

JOB(the_cache_of_recurring_sizes_is_bounded)
{
	for (size_t mib = 100; mib < 1000; mib += 50) {
		churn(mib * MIB, 4);
		COMPARE(simgpu_used_bytes(0), <=, mib * MIB * 3 / 2);
	}
	COMPARE(job_stats(0).pool_hits, >, 0);
}

JOB(alternating_workloads_do_not_drift)
{
	static void *blocks[400];
	for (int round = 0; round < 500; round++) {
		size_t size_bytes = round % 2 ? 150 * KIB : 15 * MIB;
		int count = round % 2 ? 400 : 4;
		for (int i = 0; i < count; i++)
			blocks[i] = job_malloc(size_bytes);
		for (int i = 0; i < count; i++)
			OK(cudaFree(blocks[i]));
	}
	OK(job_defragment());
	EQUAL(simgpu_used_bytes(0), 0);
	EQUAL(job_stats(0).refusals, 0);
}

JOB(odd_sizes_work_and_small_blocks_share_pages)
{
	const size_t sizes[] = {
		1,   511,     512,         513,     256 * KIB - 1, 256 * KIB,
		MIB, MIB + 1, 2 * MIB - 1, 2 * MIB, 2 * MIB + 1};
	void *blocks[11];
	for (int i = 0; i < 11; i++) {
		blocks[i] = job_malloc(sizes[i]);
		job_write(blocks[i], sizes[i], i + 1, NULL);
	}
	for (int i = 0; i < 11; i++) {
		job_expect(blocks[i], sizes[i], i + 1);
		OK(cudaFree(blocks[i]));
	}

	void *block = &block;
	OK(cudaMalloc(&block, 0));
	CHECK(block == NULL);
	EQUAL(cudaMalloc(&block, SIZE_MAX), cudaErrorMemoryAllocation);
	EQUAL(cudaMallocAsync(&block, SIZE_MAX, NULL),
	      cudaErrorMemoryAllocation);

	OK(job_release());
	for (int i = 0; i < 20000; i++)
		job_malloc(1);
	COMPARE(simgpu_used_bytes(0), <=, 12 * MIB);
}

JOB(use_a_little_memory)
{
	void *kept = job_malloc(100 * MIB);
	job_write(kept, 100 * MIB, 1, NULL);
	OK(cudaFree(job_malloc(400 * MIB)));
	job_expect(kept, 100 * MIB, 1);
	printf("the job's own output\n");
	job_sleep_ms((int)strtol(job_argument, NULL, 10));
}
