/*
 * A fence or a wait makes ready only the frees that it covers. These run with
 * POOL_IDLE_MS=-1, so that fences are set only where a job asks for memory.
 */
#include <pthread.h>

#include "job.h"

/* More than is ever ready here, so a request for it sets and polls fences. */
#define MISS_BYTES (64 * MIB)

static void
expect_pending(const void *block, size_t size_bytes)
{
	cudaStream_t other = job_stream(SIMGPU_LAZY);
	for (int i = 0; i < 5; i++) {
		size_t taken_bytes = i == 0 ? MISS_BYTES : size_bytes;
		uintptr_t taken = (uintptr_t)job_malloc_on(taken_bytes, other);
		CHECK(taken + taken_bytes <= (uintptr_t)block ||
		      taken >= (uintptr_t)block + size_bytes);
	}
}

static void
write_and_free(void *block, size_t size_bytes, cudaStream_t stream)
{
	job_write(block, size_bytes, 0xbb, stream);
	OK(cudaFreeAsync(block, stream));
}

/* The pool sees that the first block's fence has passed only at the end. */
static void
free_on_both_sides_of_a_fence(cudaStream_t slow)
{
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		void *first = job_malloc_on(job_sizes[i], slow);
		void *second = job_malloc_on(job_sizes[i], slow);
		write_and_free(first, job_sizes[i], slow);
		expect_pending(first, job_sizes[i]);
		OK(cudaStreamSynchronize(slow));

		write_and_free(second, job_sizes[i], slow);
		expect_pending(second, job_sizes[i]);
		OK(job_release());
	}
}

JOB(a_fence_covers_no_later_free)
{
	free_on_both_sides_of_a_fence(job_stream(SIMGPU_HELD));
}

JOB(a_per_thread_stream_is_fenced_at_each_free)
{
	OK(cudaFree(NULL));
	OK(simgpu_set_pace(cudaStreamPerThread, SIMGPU_HELD));
	void *blocks[3];
	for (int i = 0; i < 3; i++)
		blocks[i] = job_malloc_on(16 * MIB, cudaStreamPerThread);
	for (int i = 0; i < 3; i++) {
		OK(cudaStreamSynchronize(cudaStreamPerThread));
		write_and_free(blocks[i], 16 * MIB, cudaStreamPerThread);
	}
	expect_pending(blocks[2], 16 * MIB);
}

JOB(a_fence_covers_no_part_of_a_later_free)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	write_and_free(job_malloc_on(3000, slow), 3000, slow);
	char *block = job_malloc_on(16 * MIB, slow);
	OK(cudaStreamSynchronize(slow));

	write_and_free(block, 16 * MIB, slow);
	CHECK(job_malloc_on(4 * MIB, slow) == block);
	expect_pending(block + 4 * MIB, 12 * MIB);
}

static void *
release(void *unused)
{
	(void)unused;
	OK(job_release());
	return NULL;
}

JOB(a_wait_covers_no_free_made_during_it)
{
	cudaStream_t slow = job_stream(SIMGPU_STALLED);
	void *first = job_malloc_on(16 * MIB, slow);
	void *second = job_malloc_on(16 * MIB, slow);
	write_and_free(first, 16 * MIB, slow);
	pthread_t waiter;
	OK(pthread_create(&waiter, NULL, release, NULL));
	EVENTUALLY(simgpu_call_count("cuEventSynchronize") > 0);

	write_and_free(second, 16 * MIB, slow);
	OK(simgpu_set_pace(slow, SIMGPU_HELD));
	OK(pthread_join(waiter, NULL));
	EQUAL(cudaStreamQuery(slow), cudaErrorNotReady);
	expect_pending(second, 16 * MIB);
	OK(cudaStreamSynchronize(slow));
}

JOB(a_failed_wait_covers_no_free)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	void *block = job_malloc_on(16 * MIB, slow);
	write_and_free(block, 16 * MIB, slow);
	simgpu_fail_call("cuEventSynchronize", 1, CUDA_ERROR_UNKNOWN);
	OK(job_release());
	EQUAL(simgpu_call_count("cuEventSynchronize"), 1);
	expect_pending(block, 16 * MIB);
	OK(cudaStreamSynchronize(slow));
}

/* The larger block would have been the freed one, and new pages after it. */
JOB(a_failed_request_leaves_frees_pending)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	void *block = job_malloc_on(16 * MIB, slow);
	write_and_free(block, 16 * MIB, slow);
	simgpu_fail_call("cuMemMap", 1, CUDA_ERROR_UNKNOWN);
	void *larger;
	EQUAL(cudaMallocAsync(&larger, 32 * MIB, slow), cudaErrorUnknown);
	expect_pending(block, 16 * MIB);
}

JOB(a_contexts_end_leaves_anothers_frees_pending)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	void *block = job_malloc_on(16 * MIB, slow);
	write_and_free(block, 16 * MIB, slow);
	OK(cudaSetDevice(1));
	OK(cudaFree(NULL));
	OK(cudaDeviceReset());
	OK(cudaSetDevice(0));
	expect_pending(block, 16 * MIB);
}

/* A held stream of the second card, which may write to the first card. */
static cudaStream_t
peer_stream(void)
{
	OK(cudaFree(NULL));
	OK(cudaSetDevice(1));
	OK(cudaDeviceEnablePeerAccess(0, 0));
	cudaStream_t remote = job_stream(SIMGPU_HELD);
	OK(cudaSetDevice(0));
	return remote;
}

JOB(a_plain_free_waits_for_a_peer)
{
	cudaStream_t remote = peer_stream();
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		void *block = job_malloc(job_sizes[i]);
		job_write(block, job_sizes[i], 0xbb, remote);
		OK(cudaFree(block));
		OK(cudaStreamQuery(remote));
	}
}

/* The free cannot wait, and afterwards its own context is idle. */
JOB(a_free_in_a_capture_stays_behind_a_peers_work)
{
	cudaStream_t remote = peer_stream();
	cudaStream_t capturing = job_stream(SIMGPU_LAZY);
	void *block = job_malloc(600 * KIB);
	job_write(block, 600 * KIB, 0xbb, remote);
	cudaGraph_t graph;
	OK(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeRelaxed));
	OK(cudaFree(block));
	OK(cudaStreamEndCapture(capturing, &graph));

	void *large = job_malloc(MISS_BYTES);
	void *next = job_malloc(600 * KIB);
	job_write(large, MISS_BYTES, 1, NULL);
	job_write(next, 600 * KIB, 1, NULL);
	OK(cudaDeviceSynchronize());
	OK(cudaStreamSynchronize(remote));
	job_expect(large, MISS_BYTES, 1);
	job_expect(next, 600 * KIB, 1);
}

/* Under POOL_LIMIT=1G, so one freed block must go. The colder is in use. */
JOB(a_block_that_a_peer_writes_to_is_not_released)
{
	cudaStream_t remote = peer_stream();
	/* Only a size that comes back is cached. */
	for (int i = 0; i < 2; i++)
		OK(cudaFree(job_malloc(400 * MIB)));
	void *used = job_malloc(400 * MIB);
	void *spare = job_malloc(400 * MIB);
	write_and_free(used, 400 * MIB, remote);
	OK(cudaFreeAsync(spare, job_stream(SIMGPU_LAZY)));

	void *next = job_malloc(500 * MIB);
	job_write(next, 500 * MIB, 1, NULL);
	OK(cudaDeviceSynchronize());
	OK(cudaStreamSynchronize(remote));
	job_expect(next, 500 * MIB, 1);
}
