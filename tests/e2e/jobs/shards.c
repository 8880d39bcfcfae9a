/* Streams that are busy enough to be served under locks of their own. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "job.h"

#define BLOCK_COUNT 64
#define THREAD_COUNT 4
#define WARM_PAIRS 3000

struct churn {
	cudaStream_t stream;
	uint64_t random;
	bool checks_data;
	char *blocks[BLOCK_COUNT];
	size_t sizes[BLOCK_COUNT];
	unsigned char values[BLOCK_COUNT];
	uint64_t live_bytes;
	uint64_t allocations;
};

static uint64_t
below(struct churn *churn, uint64_t limit)
{
	churn->random = churn->random * 6364136223846793005u + 1;
	return (churn->random >> 24) % limit;
}

static void
empty(struct churn *churn, size_t i)
{
	if (!churn->blocks[i])
		return;
	if (churn->checks_data) {
		unsigned char found;
		OK(cudaMemcpyAsync(&found, churn->blocks[i], 1,
				   cudaMemcpyDeviceToHost, churn->stream));
		OK(cudaStreamSynchronize(churn->stream));
		EQUAL(found, churn->values[i]);
		OK(cudaMemsetAsync(churn->blocks[i], 0, 1, churn->stream));
	}
	OK(cudaFreeAsync(churn->blocks[i], churn->stream));
	churn->blocks[i] = NULL;
	churn->live_bytes -= churn->sizes[i];
}

static void
run_pair(struct churn *churn)
{
	size_t i = below(churn, BLOCK_COUNT);
	empty(churn, i);
	churn->sizes[i] = 1 + below(churn, 512 << below(churn, 14));
	churn->blocks[i] = job_malloc_on(churn->sizes[i], churn->stream);
	churn->live_bytes += churn->sizes[i];
	churn->allocations++;
	churn->values[i] = (unsigned char)(1 + below(churn, 255));
	if (churn->checks_data)
		OK(cudaMemsetAsync(churn->blocks[i], churn->values[i], 1,
				   churn->stream));
}

static struct churn
warmed(uint64_t seed)
{
	struct churn churn = {job_stream(SIMGPU_HELD), .random = seed};
	for (int i = 0; i < WARM_PAIRS; i++)
		run_pair(&churn);
	return churn;
}

static void
empty_all(struct churn *churn)
{
	for (size_t i = 0; i < BLOCK_COUNT; i++)
		empty(churn, i);
}

/* The figures are read rarely, since reading them brings them up to date. */
JOB(peaks_are_exact_over_several_streams)
{
	struct churn churns[3] = {0};
	for (int i = 0; i < 3; i++)
		churns[i] = (struct churn){job_stream(SIMGPU_HELD),
					   .random = (uint64_t)i + 1};
	uint64_t peak_bytes = 0;
	for (uint64_t step = 1; step <= 300000; step++) {
		run_pair(&churns[below(&churns[0], 3)]);
		uint64_t live_bytes = churns[0].live_bytes +
				      churns[1].live_bytes +
				      churns[2].live_bytes;
		peak_bytes = max_u64(peak_bytes, live_bytes);
		if (step % 50000 > 0)
			continue;
		struct vrampool_stats stats = job_stats(0);
		EQUAL(stats.live_bytes, live_bytes);
		EQUAL(stats.peak_live_bytes, peak_bytes);
		EQUAL(stats.allocations, step);
		EQUAL(stats.frees, step - UINT64_C(3) * BLOCK_COUNT);
	}

	cudaMemPool_t pool;
	uint64_t high_bytes;
	OK(cudaDeviceGetDefaultMemPool(&pool, 0));
	OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh,
				   &high_bytes));
	EQUAL(high_bytes, peak_bytes);
	printf("%llu\n", (unsigned long long)peak_bytes);
}

/* Under POOL_LIMIT=256M. */
JOB(a_busy_streams_frees_serve_the_whole_cap)
{
	struct churn churn = warmed(1);
	empty_all(&churn);
	void *block = job_malloc(256 * MIB);
	void *more;
	EQUAL(cudaMallocAsync(&more, 512, churn.stream),
	      cudaErrorMemoryAllocation);
	OK(cudaFree(block));
	COMPARE(simgpu_peak_used_bytes(0), <=, 256 * MIB);
}

JOB(a_busy_streams_frees_go_back_at_idle)
{
	struct churn churn = warmed(1);
	empty_all(&churn);
	OK(cudaStreamSynchronize(churn.stream));
	OK(simgpu_set_pace(churn.stream, SIMGPU_LAZY));
	EVENTUALLY(simgpu_used_bytes(0) == 0);
}

JOB(a_busy_streams_blocks_are_ordinary_ones)
{
	struct churn churn = warmed(1);
	cudaStream_t other = job_stream(SIMGPU_LAZY);
	OK(cudaStreamSynchronize(churn.stream));
	for (size_t i = 0; i < BLOCK_COUNT; i++) {
		CUdeviceptr block = (CUdeviceptr)churn.blocks[i];
		CUdeviceptr start;
		size_t size_bytes;
		OK(cuMemGetAddressRange(&start, &size_bytes,
					block + churn.sizes[i] - 1));
		EQUAL(start, block);
		EQUAL(size_bytes, churn.sizes[i]);
		if (i == BLOCK_COUNT / 2) {
			OK(cudaStreamDestroy(churn.stream));
			churn.stream = other;
		}
		OK(i % 3 == 0 ? cuMemFree(block)
			      : cuMemFreeAsync(block, i % 3 == 1 ? churn.stream
								 : other));
		EQUAL(cuMemFreeAsync(block, churn.stream),
		      CUDA_ERROR_INVALID_VALUE);
	}
	OK(job_release());
	EQUAL(simgpu_used_bytes(0), 0);
}

JOB(a_busy_stream_is_refused_a_free_in_its_capture)
{
	struct churn churn = warmed(1);
	cudaGraph_t graph;
	OK(cudaStreamBeginCapture(churn.stream, cudaStreamCaptureModeRelaxed));
	for (size_t i = 0; i < BLOCK_COUNT; i++)
		EQUAL(cudaFreeAsync(churn.blocks[i], churn.stream),
		      cudaErrorInvalidValue);
	job_malloc_on(512, churn.stream);
	OK(cudaStreamEndCapture(churn.stream, &graph));
	size_t node_count;
	OK(cudaGraphGetNodes(graph, NULL, &node_count));
	EQUAL(node_count, 1);
}

JOB(a_busy_stream_is_killed)
{
	struct churn churn = warmed(1);
	printf("%llu %llu\n", (unsigned long long)churn.live_bytes,
	       (unsigned long long)churn.allocations);
	fflush(stdout);
	raise(SIGKILL);
}

static void *
work(void *argument)
{
	struct churn *churn = argument;
	churn->stream = strcmp(job_argument, "per-thread") == 0
				? cudaStreamPerThread
			: churn->stream ? churn->stream
					: job_stream(SIMGPU_HELD);
	for (int i = 0; i < 30000; i++) {
		run_pair(churn);
		if (below(churn, 5000) == 0)
			OK(job_defragment());
	}
	empty_all(churn);
	OK(cudaStreamSynchronize(churn->stream));
	return NULL;
}

/* The argument says which streams the threads use: own, per-thread or shared.
 */
JOB(threads_keep_their_data)
{
	static struct churn churns[THREAD_COUNT];
	pthread_t threads[THREAD_COUNT];
	cudaStream_t shared = strcmp(job_argument, "shared") == 0
				      ? job_stream(SIMGPU_HELD)
				      : NULL;
	for (int i = 0; i < THREAD_COUNT; i++) {
		churns[i] = (struct churn){shared, (uint64_t)i + 1,
					   .checks_data = i % 2};
		OK(pthread_create(&threads[i], NULL, work, &churns[i]));
	}
	for (int i = 0; i < THREAD_COUNT; i++)
		OK(pthread_join(threads[i], NULL));

	OK(job_release());
	struct vrampool_stats stats = job_stats(0);
	EQUAL(stats.allocations, THREAD_COUNT * 30000);
	EQUAL(stats.frees, stats.allocations);
	EQUAL(simgpu_used_bytes(0), 0);
	COMPARE(stats.peak_held_bytes, <=,
		stats.peak_live_bytes * 2 + 128 * MIB);
}
