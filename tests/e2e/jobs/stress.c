/* Threads, streams, devices, captures and passes at random, against a model. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

#define THREADS 8
#define SLOTS 48
#define PROGRESS_STEPS 1000000

/* Threads hand blocks to each other through shared slots. */
struct slot {
	pthread_mutex_t lock;
	char *block;
	size_t size_bytes;
	unsigned char value;
	int device;
	cudaStream_t stream; /* Its last user. */
};

static struct slot slots[THREADS * SLOTS];
static cudaStream_t streams[2][THREADS];
static uint64_t steps_each;
static uint64_t first_seed;
static atomic_uint_fast64_t step_count;
static atomic_uint_fast64_t verified_count;
static atomic_uint_fast64_t capture_count;

/* A global capture forbids the other threads' calls, so they stand back. */
static pthread_rwlock_t global_capture =
	PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static uint64_t
below(uint64_t *seed, uint64_t limit)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return (*seed >> 24) % limit;
}

static void
mark(const struct slot *slot, int value)
{
	OK(cudaMemsetAsync(slot->block, value, 1, slot->stream));
	OK(cudaMemsetAsync(slot->block + slot->size_bytes - 1, value, 1,
			   slot->stream));
}

static void
verify(const struct slot *slot)
{
	unsigned char ends[2];
	OK(cudaMemcpyAsync(&ends[0], slot->block, 1, cudaMemcpyDeviceToHost,
			   slot->stream));
	OK(cudaMemcpyAsync(&ends[1], slot->block + slot->size_bytes - 1, 1,
			   cudaMemcpyDeviceToHost, slot->stream));
	OK(cudaStreamSynchronize(slot->stream));
	EQUAL(ends[0], slot->value);
	EQUAL(ends[1], slot->value);
	verified_count++;
}

static void
fill(struct slot *slot, uint64_t *seed)
{
	static const size_t limits[] = {2 * KIB, 256 * KIB, MIB, 12 * MIB};
	slot->device = (int)below(seed, 2);
	slot->stream = streams[slot->device][below(seed, THREADS)];
	slot->size_bytes = 1 + below(seed, limits[below(seed, 4)]);
	slot->value = (unsigned char)(1 + below(seed, 255));
	OK(cudaSetDevice(slot->device));
	void *block;
	cudaError_t error = below(seed, 4)
				    ? cudaMallocAsync(&block, slot->size_bytes,
						      slot->stream)
				    : cudaMalloc(&block, slot->size_bytes);
	if (error == cudaErrorMemoryAllocation)
		return;
	OK(error);
	slot->block = block;
	mark(slot, slot->value);
}

static void
empty(struct slot *slot, uint64_t *seed)
{
	OK(cudaSetDevice(slot->device));
	bool is_plain = below(seed, 16) == 0;
	if (is_plain || below(seed, 4) == 0)
		verify(slot);
	/* cudaFree does not wait for a stream-ordered block. */
	if (is_plain) {
		OK(cudaFree(slot->block));
	} else {
		mark(slot, 0);
		OK(cudaFreeAsync(slot->block, slot->stream));
	}
	slot->block = NULL;
}

/* Gives the block a new value through a graph. */
static void
capture(struct slot *slot, enum cudaStreamCaptureMode mode, uint64_t *seed)
{
	OK(cudaSetDevice(slot->device));
	struct slot captured = {.block = slot->block,
				.size_bytes = slot->size_bytes,
				.stream = job_stream(SIMGPU_LAZY)};
	slot->value = (unsigned char)(1 + below(seed, 255));
	OK(cudaStreamBeginCapture(captured.stream, mode));
	mark(&captured, slot->value);
	void *scratch;
	if (mode == cudaStreamCaptureModeRelaxed &&
	    cudaMalloc(&scratch, 1 + below(seed, MIB)) == cudaSuccess)
		OK(cudaFree(scratch));
	sched_yield();

	cudaGraph_t graph;
	cudaGraphExec_t executable;
	OK(cudaStreamEndCapture(captured.stream, &graph));
	OK(cudaGraphInstantiate(&executable, graph, 0));
	OK(cudaGraphLaunch(executable, slot->stream));
	OK(cudaGraphExecDestroy(executable));
	OK(cudaGraphDestroy(graph));
	OK(cudaStreamDestroy(captured.stream));
	capture_count++;
}

static void
step(uint64_t *seed)
{
	bool captures = below(seed, 500) == 0;
	enum cudaStreamCaptureMode mode = below(seed, 3);
	if (captures && mode == cudaStreamCaptureModeGlobal)
		pthread_rwlock_wrlock(&global_capture);
	else
		pthread_rwlock_rdlock(&global_capture);

	struct slot *slot = &slots[below(seed, THREADS * SLOTS)];
	pthread_mutex_lock(&slot->lock);
	if (!slot->block)
		fill(slot, seed);
	else if (captures)
		capture(slot, mode, seed);
	else
		empty(slot, seed);
	pthread_mutex_unlock(&slot->lock);
	pthread_rwlock_unlock(&global_capture);
}

static void *
work(void *index)
{
	static const enum simgpu_pace paces[] = {SIMGPU_LAZY, SIMGPU_HELD,
						 SIMGPU_BACKGROUND};
	uint64_t seed = first_seed * THREADS + (uintptr_t)index + 1;
	for (uint64_t i = 0; i < steps_each; i++) {
		step(&seed);
		if (below(&seed, 2000) == 0) {
			enum vrampool_status status = job_defragment();
			CHECK(status == VRAMPOOL_OK || status == VRAMPOOL_BUSY);
		}
		if (below(&seed, 200) == 0)
			OK(simgpu_set_pace(
				streams[below(&seed, 2)][below(&seed, THREADS)],
				paces[below(&seed, 3)]));
		uint64_t done = ++step_count;
		if (done % PROGRESS_STEPS == 0)
			fprintf(stderr, "%llu operations\n",
				(unsigned long long)done);
	}
	return NULL;
}

/* On two cards. The argument is OPERATIONS, or OPERATIONS:SEED. */
JOB(stress)
{
	char *rest;
	steps_each = strtoull(job_argument, &rest, 10) / THREADS;
	first_seed = *rest ? strtoull(rest + 1, NULL, 10) : 0;
	for (int i = 0; i < THREADS * SLOTS; i++)
		pthread_mutex_init(&slots[i].lock, NULL);
	for (int i = 0; i < 2 * THREADS; i++) {
		OK(cudaSetDevice(i % 2));
		streams[i % 2][i / 2] = job_stream(SIMGPU_HELD);
	}

	pthread_t threads[THREADS];
	for (uintptr_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, work, (void *)i));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));

	uint64_t seed = 0;
	for (int i = 0; i < THREADS * SLOTS; i++)
		if (slots[i].block)
			empty(&slots[i], &seed);
	for (int device = 0; device < 2; device++) {
		OK(cudaSetDevice(device));
		OK(cudaDeviceSynchronize());
	}
	OK(job_release());
	for (int device = 0; device < 2; device++) {
		struct vrampool_stats stats = job_stats(device);
		EQUAL(stats.live_bytes, 0);
		EQUAL(stats.allocations, stats.frees);
		/* The driver's own pool can pass the cap for a moment. */
		const char *backing = getenv("POOL_BACKING");
		if (backing && strcmp(backing, "vmm") == 0)
			COMPARE(simgpu_peak_used_bytes(device), <=,
				stats.cap_bytes);
		if (!getenv("GROWTH_MODE"))
			EQUAL(simgpu_used_bytes(device), 0);
	}
	COMPARE(verified_count, >, steps_each / 4);
	COMPARE(capture_count, >, steps_each / 1000);
	printf("%llu operations, %llu checks of data, %llu captures\n",
	       (unsigned long long)step_count,
	       (unsigned long long)verified_count,
	       (unsigned long long)capture_count);
}
