/* Nothing that the pool does may ruin a stream capture. */
#include <pthread.h>
#include <stdlib.h>

#include "job.h"

static cudaStream_t stream;
static void *target;

static void
begin(enum cudaStreamCaptureMode mode)
{
	stream = job_stream(SIMGPU_LAZY);
	target = job_malloc(4 * MIB);
	job_write(target, 4 * MIB, 1, NULL);
	OK(cudaDeviceSynchronize());
	OK(cudaFreeAsync(job_malloc_on(64 * MIB, stream), stream));
	OK(cudaStreamBeginCapture(stream, mode));
	job_write(target, 4 * MIB, 2, stream);
}

static void
end_and_replay(void)
{
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	OK(cudaStreamEndCapture(stream, &graph));
	job_expect(target, 4 * MIB, 1);
	OK(cudaGraphInstantiate(&executable, graph, 0));
	OK(cudaGraphLaunch(executable, stream));
	OK(cudaStreamSynchronize(stream));
	job_expect(target, 4 * MIB, 2);
}

JOB(a_paused_capture_survives_the_idle_thread)
{
	begin((enum cudaStreamCaptureMode)strtol(job_argument, NULL, 10));
	job_wait_for_ticks(30);
	EQUAL(job_defragment(), VRAMPOOL_BUSY);
	end_and_replay();
	EVENTUALLY(simgpu_used_bytes(0) == 4 * MIB);
}

JOB(a_relaxed_capture_may_allocate_and_free)
{
	void *old = job_malloc(600 * KIB);
	begin(cudaStreamCaptureModeRelaxed);
	void *blocks[JOB_SIZE_COUNT];
	for (int i = 0; i < JOB_SIZE_COUNT; i++) {
		blocks[i] = job_malloc(job_sizes[i]);
		job_write(blocks[i], job_sizes[i], 3, stream);
	}
	OK(cudaFree(old));
	void *block;
	EQUAL(cudaMalloc(&block, 1000 * GIB), cudaErrorMemoryAllocation);
	EQUAL(cudaFreeAsync(blocks[0], stream), cudaErrorInvalidValue);
	end_and_replay();

	OK(job_defragment());
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		job_expect(blocks[i], job_sizes[i], 3);
}

JOB(a_strict_capture_refuses_cuda_malloc_natively)
{
	OK(cudaFree(job_malloc(3000)));
	begin(cudaStreamCaptureModeGlobal);
	void *block;
	EQUAL(cudaMalloc(&block, 3000), cudaErrorStreamCaptureUnsupported);
	cudaGraph_t graph;
	EQUAL(cudaStreamEndCapture(stream, &graph),
	      cudaErrorStreamCaptureInvalidated);
	OK(job_defragment());
}

static void *
allocate_beside_the_capture(void *unused)
{
	(void)unused;
	cudaStream_t own = job_stream(SIMGPU_LAZY);
	for (size_t mib = 1; mib < 200; mib *= 3)
		OK(cudaFreeAsync(job_malloc_on(mib * MIB, own), own));
	OK(cudaStreamDestroy(own));
	return NULL;
}

JOB(another_thread_may_grow_the_pool_during_a_capture)
{
	begin(cudaStreamCaptureModeGlobal);
	pthread_t thread;
	OK(pthread_create(&thread, NULL, allocate_beside_the_capture, NULL));
	OK(pthread_join(thread, NULL));
	end_and_replay();
	OK(job_release());
	EQUAL(simgpu_used_bytes(0), 4 * MIB);
}

/* Under POOL_LIMIT=1G. */
JOB(cached_blocks_do_not_starve_a_capture)
{
	for (int i = 0; i < 4; i++)
		OK(cudaFree(job_malloc(800 * MIB)));
	begin(cudaStreamCaptureModeRelaxed);
	job_malloc(500 * MIB);
	end_and_replay();
}

/* With POOL_IDLE_MS=0, so that passes race the start of each capture. */
JOB(captures_race_idle_passes)
{
	for (int i = 0; i < 150; i++) {
		begin(cudaStreamCaptureModeGlobal);
		job_sleep_ms(i % 4);
		end_and_replay();
		OK(cudaFree(target));
		OK(cudaStreamDestroy(stream));
		job_sleep_ms(i % 7);
	}
	COMPARE(job_stats(0).defrag_passes, >, 0);
}
