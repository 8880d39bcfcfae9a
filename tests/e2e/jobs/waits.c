/* Jobs whose calls must not wait for stalled work. A needless wait hangs. */
#include <pthread.h>
#include <stdlib.h>

#include "job.h"

/* Stands for a kernel that waits for something the host has yet to launch. */
static cudaStream_t
stall(void *block)
{
	cudaStream_t stream = job_stream(SIMGPU_STALLED);
	job_write(block, 256, 1, stream);
	return stream;
}

static void
capture_nothing(void)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	cudaGraph_t graph;
	OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	OK(cudaStreamEndCapture(stream, &graph));
}

/* A size that has come back twice is cached. */
static void
cache_segment(size_t size_bytes)
{
	for (int i = 0; i < 3; i++)
		OK(cudaFree(job_malloc(size_bytes)));
}

/* Under POOL_LIMIT=1G, so that each round needs the last one's memory. */
JOB(a_plain_free_of_an_ordered_block_does_not_wait)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	cudaStream_t stalled = stall(job_malloc(MIB));
	for (int i = 0; i < 8; i++) {
		void *block = job_malloc_on(600 * MIB, stream);
		OK(cudaStreamSynchronize(stream));
		OK(i % 3 == 2 ? cudaFreeAsync(block, stream) : cudaFree(block));
	}
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
}

/* The argument says whether the stream is destroyed before the plain free. */
JOB(a_plain_free_respects_the_previous_owners_work)
{
	cudaStream_t other = job_stream(SIMGPU_LAZY);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		cudaStream_t slow = job_stream(SIMGPU_HELD);
		void *first = job_malloc_on(job_sizes[i], slow);
		job_write(first, job_sizes[i], 1, slow);
		OK(cudaFreeAsync(first, slow));
		void *second = job_malloc_on(job_sizes[i], slow);
		if (*job_argument)
			OK(cudaStreamDestroy(slow));
		OK(cudaFree(second));

		void *third = job_malloc_on(job_sizes[i], other);
		job_write(third, job_sizes[i], 2, other);
		OK(cudaStreamSynchronize(other));
		OK(cudaDeviceSynchronize());
		job_expect(third, job_sizes[i], 2);
	}
}

static void *
free_block(void *block)
{
	OK(cudaFree(block));
	return NULL;
}

JOB(a_capture_begins_while_another_thread_frees)
{
	void *block = job_malloc(3000);
	cudaStream_t stalled = stall(block);
	uint64_t waits = simgpu_wait_call_count();
	pthread_t thread;
	OK(pthread_create(&thread, NULL, free_block, block));
	EVENTUALLY(simgpu_wait_call_count() > waits);
	capture_nothing();
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
	OK(pthread_join(thread, NULL));
}

/* Under POOL_LIMIT=1G. */
JOB(a_capture_waits_for_pending_frees_only_if_it_needs_them)
{
	void *block = job_malloc(800 * MIB);
	cudaStream_t stalled = stall(block);
	OK(cudaFreeAsync(block, stalled));
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
	OK(simgpu_set_pace(stalled, SIMGPU_HELD));
	job_malloc(900 * MIB);
	cudaGraph_t graph;
	OK(cudaStreamEndCapture(stream, &graph));
}

/* On a card of 1 GiB. Without the pool, the first block would be gone. */
JOB(the_cache_makes_way_without_a_wait)
{
	void *kept = job_malloc(MIB);
	cache_segment(600 * MIB);
	cudaStream_t stalled = stall(kept);
	if (*job_argument) {
		cudaStream_t stream = job_stream(SIMGPU_LAZY);
		OK(cudaStreamBeginCapture(stream,
					  cudaStreamCaptureModeRelaxed));
		job_malloc(900 * MIB);
		cudaGraph_t graph;
		OK(cudaStreamEndCapture(stream, &graph));
	} else {
		job_malloc(900 * MIB);
	}
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
}

/* On a card of 1 GiB, of which the pool likes to leave 8 MiB. */
JOB(nobody_waits_to_leave_the_card_its_headroom)
{
	cache_segment(512 * MIB);
	void *block = job_malloc(512 * MIB);
	cudaStream_t stalled = stall(block);
	OK(cudaFreeAsync(block, stalled));
	job_malloc(510 * MIB);
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
}

/* On a card of 1 GiB, with no cap. The driver's own answer is a refusal. */
JOB(a_full_card_refuses_without_a_wait)
{
	cudaStream_t stalled = stall(job_malloc(MIB));
	void *block;
	OK(cudaMallocFromPoolAsync(&block, 800 * MIB, job_memory_pool(),
				   stalled));
	OK(cudaFreeAsync(block, stalled));
	EQUAL(cudaMalloc(&block, 800 * MIB), cudaErrorMemoryAllocation);
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
}

static void *
grow(void *unused)
{
	(void)unused;
	job_malloc(256 * MIB);
	return NULL;
}

/* With SIMGPU_VMM_WAITS=1, so that the growing thread stays in the driver. */
JOB(free_blocks_are_served_while_another_thread_maps)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	OK(cudaFreeAsync(job_malloc_on(3000, stream), stream));
	cudaStream_t stalled = stall(job_malloc(MIB));
	uint64_t count = simgpu_call_count("cuMemSetAccess");
	pthread_t thread;
	OK(pthread_create(&thread, NULL, grow, NULL));
	EVENTUALLY(simgpu_call_count("cuMemSetAccess") > count);

	OK(cudaFreeAsync(job_malloc_on(3000, stream), stream));
	size_t free_bytes;
	size_t total_bytes;
	OK(cudaMemGetInfo(&free_bytes, &total_bytes));
	capture_nothing();
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
	OK(pthread_join(thread, NULL));
}

/* With SIMGPU_VMM_WAITS=1, on a card that is always under pressure. */
JOB(the_job_goes_on_while_the_background_thread_unmaps)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	void *small = job_malloc_on(3000, stream);
	void *large = job_malloc_on(64 * MIB, stream);
	cudaStream_t stalled = stall(job_malloc(3000));
	OK(cudaFreeAsync(large, stream));
	EVENTUALLY(simgpu_call_count("cuMemUnmap") > 0);

	OK(cudaFreeAsync(small, stream));
	job_malloc_on(3000, stream);
	capture_nothing();
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
	EVENTUALLY(simgpu_used_bytes(0) == 2 * MIB);
}

/* Under POOL_LIMIT=1G. The stall comes after the free, on the same stream. */
JOB(a_finished_free_is_not_held_by_later_work)
{
	void *kept = job_malloc(MIB);
	cache_segment(800 * MIB);
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	OK(cudaFreeAsync(job_malloc(800 * MIB), stream));
	OK(simgpu_set_pace(stream, SIMGPU_STALLED));
	job_write(kept, 256, 1, stream);
	OK(cudaFreeAsync(job_malloc(100 * MIB), stream));
	job_malloc(850 * MIB);
	OK(simgpu_set_pace(stream, SIMGPU_LAZY));
}

/* With a floor and a cap of 1 GiB. The driver's pool grows in steps. */
JOB(the_floor_makes_way_for_the_drivers_pool_without_a_wait)
{
	cudaStream_t stalled = stall(job_malloc(MIB));
	cudaMemPool_t pool = job_memory_pool();
	void *block;
	for (int i = 0; i < 40; i++)
		OK(cudaMallocFromPoolAsync(&block, 5 * MIB, pool, stalled));
	COMPARE(simgpu_used_bytes(0), <=, GIB);
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
}

/* Under POOL_LIMIT=1G. The free is too small to set a fence itself. */
JOB(a_capture_can_have_small_pending_frees)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	job_malloc(1016 * MIB);
	void *block = job_malloc_on(8 * MIB, slow);
	job_write(block, 256, 1, slow);
	OK(cudaFreeAsync(block, slow));
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
	job_malloc(8 * MIB);
	cudaGraph_t graph;
	OK(cudaStreamEndCapture(stream, &graph));
}
