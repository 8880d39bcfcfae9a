/*
 * Memory is never reused, moved or released while queued work may touch it. A
 * held stream runs last, so its writes land on whoever has the memory by then.
 */
#include <pthread.h>
#include <string.h>

#include "job.h"

static bool
frees_in_order(void)
{
	return strcmp(job_argument, "ordered") == 0;
}

static void *
allocate(size_t size_bytes, cudaStream_t stream)
{
	return frees_in_order() ? job_malloc_on(size_bytes, stream)
				: job_malloc(size_bytes);
}

static void
free_while_written(size_t size_bytes, cudaStream_t slow)
{
	void *block = allocate(size_bytes, slow);
	job_write(block, size_bytes, 0xbb, slow);
	OK(frees_in_order() ? cudaFreeAsync(block, slow) : cudaFree(block));
}

static void
expect_new_block_intact(size_t size_bytes)
{
	cudaStream_t quick = job_stream(SIMGPU_LAZY);
	void *block = allocate(size_bytes, quick);
	job_write(block, size_bytes, 1, quick);
	OK(cudaStreamSynchronize(quick));
	OK(cudaDeviceSynchronize());
	job_expect(block, size_bytes, 1);
	OK(cudaFree(block));
	OK(cudaStreamDestroy(quick));
}

JOB(reuse_waits_for_queued_work)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	for (int round = 0; round < 5; round++) {
		for (int i = 0; i < JOB_SIZE_COUNT; i++) {
			free_while_written(job_sizes[i], slow);
			expect_new_block_intact(job_sizes[i]);
		}
	}
}

/* Under POOL_LIMIT=1G, so the second block needs the pages of the first. */
JOB(unmapping_waits_for_queued_work)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	void *lower = allocate(400 * MIB, slow);
	job_malloc(2 * MIB);
	job_write(lower, 400 * MIB, 0xbb, slow);
	OK(frees_in_order() ? cudaFreeAsync(lower, slow) : cudaFree(lower));
	expect_new_block_intact(960 * MIB);

	free_while_written(400 * MIB, slow);
	OK(job_release());
	OK(cudaDeviceSynchronize());
	EQUAL(simgpu_used_bytes(0), 2 * MIB);
}

JOB(a_stream_reuses_its_own_frees_at_once)
{
	cudaStream_t stream = job_stream(SIMGPU_STALLED);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		void *block = job_malloc_on(job_sizes[i], stream);
		job_write(block, job_sizes[i], 1, stream);
		OK(cudaFreeAsync(block, stream));
		CHECK(job_malloc_on(job_sizes[i], stream) == block);
	}
}

JOB(a_deferred_free_does_not_wait)
{
	cudaStream_t stream = job_stream(SIMGPU_STALLED);
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		void *block = job_malloc(job_sizes[i]);
		job_write(block, job_sizes[i], 1, stream);
		OK(cudaFree(block));
		CHECK(job_malloc(job_sizes[i]) != block);
	}
	EQUAL(cudaStreamQuery(stream), cudaErrorNotReady);
}

JOB(a_plain_free_waits_for_the_device)
{
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	void *other = job_malloc(MIB);
	for (int i = 0; i < 5 * JOB_SIZE_COUNT; i++) {
		void *block = job_malloc(job_sizes[i % JOB_SIZE_COUNT]);
		job_write(other, MIB, i, stream);
		OK(cudaFree(block));
		OK(cudaStreamQuery(stream));
	}
}

JOB(a_destroyed_streams_work_is_still_waited_for)
{
	job_argument = "ordered";
	for (int i = 0; i < 4 * JOB_SIZE_COUNT; i++) {
		cudaStream_t slow = job_stream(SIMGPU_HELD);
		free_while_written(job_sizes[i % JOB_SIZE_COUNT], slow);
		OK(cudaStreamDestroy(slow));
		expect_new_block_intact(job_sizes[i % JOB_SIZE_COUNT]);
	}
}

static void *
free_on_own_stream(void *size_bytes)
{
	OK(cudaFree(NULL));
	OK(simgpu_set_pace(cudaStreamPerThread, SIMGPU_HELD));
	free_while_written(*(size_t *)size_bytes, cudaStreamPerThread);
	return NULL;
}

JOB(per_thread_streams_are_told_apart)
{
	job_argument = "ordered";
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		size_t size_bytes = job_sizes[i];
		pthread_t thread;
		OK(pthread_create(&thread, NULL, free_on_own_stream,
				  &size_bytes));
		OK(pthread_join(thread, NULL));

		void *block = job_malloc_on(size_bytes, cudaStreamPerThread);
		job_write(block, size_bytes, 1, cudaStreamPerThread);
		OK(cudaStreamSynchronize(cudaStreamPerThread));
		OK(cudaDeviceSynchronize());
		job_expect(block, size_bytes, 1);
	}
}

JOB(a_free_waits_for_the_owning_device)
{
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		OK(cudaSetDevice(1));
		cudaStream_t slow = job_stream(SIMGPU_HELD);
		void *block = job_malloc(job_sizes[i]);
		job_write(block, job_sizes[i], 0xbb, slow);
		OK(cudaSetDevice(0));
		OK(cudaFree(block));
		OK(job_release());
		OK(cudaSetDevice(1));
		expect_new_block_intact(job_sizes[i]);
	}
}

static void *
free_and_wait(void *block)
{
	OK(cudaFree(block));
	return NULL;
}

/* The device may be waiting for the very thread that allocates next. */
JOB(a_waiting_free_blocks_no_other_thread)
{
	cudaStream_t stream = job_stream(SIMGPU_STALLED);
	void *blocks[JOB_SIZE_COUNT];
	pthread_t threads[JOB_SIZE_COUNT];
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		blocks[i] = job_malloc(job_sizes[i]);
	job_write(blocks[0], job_sizes[0], 1, stream);
	uint64_t waits = simgpu_wait_call_count();
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		OK(pthread_create(&threads[i], NULL, free_and_wait, blocks[i]));
	EVENTUALLY(simgpu_wait_call_count() >= waits + JOB_SIZE_COUNT);

	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		CHECK(job_malloc(job_sizes[i]) != blocks[i]);
	OK(simgpu_set_pace(stream, SIMGPU_LAZY));
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		OK(pthread_join(threads[i], NULL));
}

JOB(peers_reach_past_future_and_moved_blocks)
{
	size_t size_bytes = 300 * MIB;
	void *blocks[3] = {job_malloc(size_bytes)};
	OK(cudaSetDevice(1));
	OK(cudaDeviceEnablePeerAccess(0, 0));
	cudaStream_t remote = job_stream(SIMGPU_HELD);

	OK(cudaSetDevice(0));
	void *doomed = job_malloc(size_bytes);
	blocks[1] = job_malloc(size_bytes);
	job_write(doomed, size_bytes, 0xbb, remote);
	OK(cudaFree(doomed));
	blocks[2] = job_malloc(size_bytes + 100 * MIB);

	for (int i = 0; i < 3; i++)
		job_write(blocks[i], size_bytes, i + 1, remote);
	OK(cudaStreamSynchronize(remote));
	for (int i = 0; i < 3; i++)
		job_expect(blocks[i], size_bytes, i + 1);
}
