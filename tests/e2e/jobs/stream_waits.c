/*
 * Under POOL_LIMIT=1G, a request needs what another stream has freed. That
 * stream is stalled, so a wait on the host would hang.
 */
#include <string.h>

#include "job.h"

#define PART_BYTES (240 * MIB)

static void *
free_behind_write(void *block, cudaStream_t stream)
{
	job_write(block, PART_BYTES, 0xbb, stream);
	OK(cudaFreeAsync(block, stream));
	return block;
}

static void
fill_cap(void *parts[4], cudaStream_t stream)
{
	for (int i = 0; i < 4; i++)
		parts[i] = job_malloc_on(PART_BYTES, stream);
	job_malloc_on(GIB - 4 * PART_BYTES, stream);
}

static size_t
size_of_argument(void)
{
	return strcmp(job_argument, "small") == 0   ? 4 * KIB
	       : strcmp(job_argument, "large") == 0 ? PART_BYTES
						    : 2 * PART_BYTES;
}

static void
take_behind_another_stream(cudaStream_t stream)
{
	cudaStream_t slow = job_stream(SIMGPU_STALLED);
	void *parts[4];
	fill_cap(parts, slow);
	free_behind_write(parts[0], slow);
	free_behind_write(parts[2], slow);

	uint64_t waits = simgpu_wait_call_count();
	size_t size_bytes = size_of_argument();
	void *block = job_malloc_on(size_bytes, stream);
	EQUAL(simgpu_wait_call_count(), waits);
	job_write(block, size_bytes, 1, stream);
	EQUAL(cudaStreamQuery(stream), cudaErrorNotReady);

	OK(simgpu_set_pace(slow, SIMGPU_HELD));
	OK(cudaStreamSynchronize(stream));
	OK(cudaDeviceSynchronize());
	job_expect(block, size_bytes, 1);
}

JOB(a_stream_waits_in_place_of_the_host)
{
	take_behind_another_stream(job_stream(SIMGPU_LAZY));
}

JOB(a_per_thread_stream_waits_in_place_of_the_host)
{
	take_behind_another_stream(cudaStreamPerThread);
}

/* The other stream's later work may be waiting for this one. */
JOB(a_stream_waits_for_no_later_work)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	cudaStream_t endless = job_stream(SIMGPU_STALLED);
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	void *parts[4];
	fill_cap(parts, slow);
	free_behind_write(parts[0], slow);

	cudaEvent_t never;
	OK(cudaEventCreate(&never));
	job_write(parts[3], PART_BYTES, 3, endless);
	OK(cudaEventRecord(never, endless));
	OK(cudaStreamWaitEvent(slow, never, 0));
	free_behind_write(parts[2], slow);

	CHECK(job_malloc_on(PART_BYTES, stream) == parts[0]);
	OK(cudaStreamSynchronize(stream));
	OK(simgpu_set_pace(endless, SIMGPU_LAZY));
}

JOB(what_a_stream_leaves_is_still_the_others)
{
	cudaStream_t slow = job_stream(SIMGPU_STALLED);
	void *parts[4];
	fill_cap(parts, slow);
	free_behind_write(parts[0], slow);
	job_malloc_on(PART_BYTES / 2, job_stream(SIMGPU_STALLED));
	EQUAL(simgpu_call_count("cuStreamWaitEvent"), 1);
	job_malloc_on(PART_BYTES / 2, slow);
	EQUAL(simgpu_call_count("cuStreamWaitEvent"), 1);
}

/* A wait on the host makes its own small blocks, or scattered ones, usable. */
JOB(a_stream_with_enough_of_its_own_waits_for_no_other)
{
	static void *own_blocks[2400];
	size_t size_bytes = *job_argument ? 128 * KIB : 40 * MIB;
	size_t count = 300 * MIB / size_bytes;
	cudaStream_t stream = job_stream(SIMGPU_HELD);
	cudaStream_t endless = job_stream(SIMGPU_STALLED);
	void *other = job_malloc_on(PART_BYTES, endless);
	for (size_t i = 0; i < count; i++)
		own_blocks[i] = job_malloc_on(size_bytes, stream);
	job_malloc_on(GIB - job_stats(0).held_bytes, stream);
	free_behind_write(other, endless);
	job_write(own_blocks[0], size_bytes, 1, stream);
	for (size_t i = 0; i < count; i += *job_argument ? 1 : 2)
		OK(cudaFreeAsync(own_blocks[i], stream));

	job_malloc_on(100 * MIB, stream);
	EQUAL(simgpu_call_count("cuStreamWaitEvent"), 0);
}

/* The endless stream has the longest free range, but the other has enough. */
JOB(a_stream_waits_for_as_few_others_as_it_can)
{
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	cudaStream_t endless = job_stream(SIMGPU_STALLED);
	void *blocks[8];
	for (int i = 0; i < 8; i++)
		blocks[i] = job_malloc_on(112 * MIB, NULL);
	void *longest = job_malloc_on(128 * MIB, NULL);
	job_write(blocks[0], MIB, 1, slow);
	for (int i = 0; i < 6; i += 2)
		OK(cudaFreeAsync(blocks[i], slow));
	job_write(longest, MIB, 1, endless);
	OK(cudaFreeAsync(longest, endless));

	job_malloc_on(200 * MIB, stream);
	OK(simgpu_set_pace(slow, SIMGPU_LAZY));
	OK(cudaStreamQuery(stream));
}

/* cudaFree does not wait for a stream-ordered block. */
JOB(a_plain_free_keeps_a_block_behind_the_wait)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	void *parts[4];
	fill_cap(parts, slow);
	free_behind_write(parts[0], slow);
	OK(cudaFree(job_malloc_on(PART_BYTES, job_stream(SIMGPU_LAZY))));

	void *block = job_malloc(PART_BYTES);
	cudaStream_t quick = job_stream(SIMGPU_LAZY);
	job_write(block, PART_BYTES, 1, quick);
	OK(cudaStreamSynchronize(quick));
	OK(cudaDeviceSynchronize());
	job_expect(block, PART_BYTES, 1);
}

/* With no cap. */
JOB(no_stream_waits_while_there_is_room)
{
	cudaStream_t slow = job_stream(SIMGPU_STALLED);
	void *pending =
		free_behind_write(job_malloc_on(PART_BYTES, slow), slow);
	cudaStream_t stream = job_stream(SIMGPU_LAZY);
	CHECK(job_malloc_on(PART_BYTES, stream) != pending);
	OK(cudaStreamSynchronize(stream));
}
