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

static void *
allocate_in_relaxed_mode(void *unused)
{
	(void)unused;
	enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
	OK(cudaThreadExchangeStreamCaptureMode(&mode));
	for (int i = 0; i < JOB_SIZE_COUNT; i++)
		job_malloc(job_sizes[i]);
	return NULL;
}

JOB(a_relaxed_thread_may_allocate_beside_a_capture)
{
	begin(cudaStreamCaptureModeGlobal);
	pthread_t thread;
	OK(pthread_create(&thread, NULL, allocate_in_relaxed_mode, NULL));
	OK(pthread_join(thread, NULL));
	end_and_replay();
}

/* Under POOL_LIMIT=1G. Only a wait for the whole device would make room. */
JOB(a_refusal_in_a_capture_leaves_it_whole)
{
	cudaStream_t slow = job_stream(SIMGPU_HELD);
	void *plain = job_malloc(600 * KIB);
	cudaStream_t other = job_stream(SIMGPU_HELD);
	void *blocks[2] = {job_malloc_on(200 * MIB, slow)};
	OK(cudaMallocFromPoolAsync(&blocks[1], 200 * MIB, job_memory_pool(),
				   other));
	for (int i = 0; i < 2; i++) {
		job_write(blocks[i], 200 * MIB, 1, i ? other : slow);
		OK(cudaFreeAsync(blocks[i], i ? other : slow));
	}

	OK(cudaStreamBeginCapture(slow, cudaStreamCaptureModeRelaxed));
	OK(cudaFree(plain));
	void *block;
	EQUAL(cudaMalloc(&block, 900 * MIB), cudaErrorMemoryAllocation);
	cudaGraph_t graph;
	OK(cudaStreamEndCapture(slow, &graph));
	job_malloc(900 * MIB);
}

static void
follow(cudaStream_t follower, cudaStream_t leader)
{
	cudaEvent_t event;
	OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
	OK(cudaEventRecord(event, leader));
	OK(cudaStreamWaitEvent(follower, event, 0));
}

/* A fence that is set in a capture never passes, so the block would be lost. */
JOB(a_joined_stream_may_be_destroyed)
{
	cudaStream_t side = job_stream(SIMGPU_HELD);
	void *block = job_malloc_on(16 * MIB, side);
	job_write(block, 16 * MIB, 1, side);
	begin(cudaStreamCaptureModeRelaxed);
	OK(cudaFreeAsync(block, side));
	follow(side, stream);
	follow(stream, side);
	OK(cudaStreamDestroy(side));
	end_and_replay();
	OK(job_release());
	EQUAL(simgpu_used_bytes(0), 4 * MIB);
}

/* The stream has a free with no fence yet when it joins the capture. */
JOB(a_request_leaves_a_joined_stream_alone)
{
	cudaStream_t side = job_stream(SIMGPU_LAZY);
	void *block = job_malloc_on(16 * MIB, side);
	begin(cudaStreamCaptureModeRelaxed);
	OK(cudaFreeAsync(block, side));
	follow(side, stream);
	job_malloc(128 * MIB);
	follow(stream, side);
	end_and_replay();
}

static void *
free_block(void *block)
{
	OK(cudaFree(block));
	return NULL;
}

static void *
capture_nothing(void *capturing)
{
	cudaGraph_t graph;
	OK(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeRelaxed));
	OK(cudaStreamEndCapture(capturing, &graph));
	return NULL;
}

/* With a driver that cannot mark a context. */
JOB(a_capture_begins_only_after_our_wait)
{
	cudaStream_t stalled = job_stream(SIMGPU_STALLED);
	void *block = job_malloc(4 * MIB);
	job_write(block, 4 * MIB, 1, stalled);
	pthread_t threads[2];
	OK(pthread_create(&threads[0], NULL, free_block, block));
	EVENTUALLY(simgpu_call_count("cuCtxSynchronize") > 0);

	OK(pthread_create(&threads[1], NULL, capture_nothing,
			  job_stream(SIMGPU_LAZY)));
	EVENTUALLY(job_defragment() == VRAMPOOL_BUSY ||
		   simgpu_call_count("cuStreamBeginCapture") > 0);
	job_wait_for_ticks(5);
	EQUAL(simgpu_call_count("cuStreamBeginCapture"), 0);
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
	for (int i = 0; i < 2; i++)
		OK(pthread_join(threads[i], NULL));
}

JOB(a_capture_into_a_graph_counts)
{
	stream = job_stream(SIMGPU_LAZY);
	job_malloc(MIB);
	cudaGraph_t graph;
	OK(cuGraphCreate(&graph, 0));
	OK(cudaStreamBeginCaptureToGraph(stream, graph, NULL, NULL, 0,
					 cudaStreamCaptureModeRelaxed));
	EQUAL(job_defragment(), VRAMPOOL_BUSY);
	OK(cudaStreamEndCapture(stream, &graph));
	OK(job_defragment());
}

JOB(a_refused_capture_does_not_count)
{
	job_malloc(MIB);
	EQUAL(cudaStreamBeginCapture(cudaStreamLegacy,
				     cudaStreamCaptureModeRelaxed),
	      cudaErrorStreamCaptureUnsupported);
	OK(job_defragment());
}

JOB(a_capture_may_go_on_after_a_failed_end)
{
	begin(cudaStreamCaptureModeRelaxed);
	simgpu_fail_call("cuStreamEndCapture", 1, CUDA_ERROR_UNKNOWN);
	cudaGraph_t graph;
	EQUAL(cudaStreamEndCapture(stream, &graph), cudaErrorUnknown);
	EQUAL(job_defragment(), VRAMPOOL_BUSY);
	end_and_replay();
	OK(job_defragment());
}

JOB(a_capture_ends_with_its_stream)
{
	begin(cudaStreamCaptureModeRelaxed);
	OK(cudaStreamDestroy(stream));
	OK(job_defragment());
}

JOB(a_capture_ends_with_its_context)
{
	begin(cudaStreamCaptureModeRelaxed);
	OK(cudaDeviceReset());
	OK(job_defragment());
}
