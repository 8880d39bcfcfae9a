/* Threads, streams, devices, captures and passes at random, against a model. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

#define DEVICES 2
#define FEWEST_SLOTS 384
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

static uint64_t thread_count = 8;
static uint64_t stream_count = 16;
static uint64_t slot_count;
static struct slot *slots;
static cudaStream_t *streams; /* The devices take turns. */
static uint64_t steps_each;
static uint64_t first_seed;
static atomic_uint_fast64_t step_count;
static atomic_uint_fast64_t verified_count;
static atomic_uint_fast64_t capture_count;
static atomic_uint_fast64_t pass_count;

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
	uint64_t stream = below(seed, stream_count);
	slot->device = (int)(stream % DEVICES);
	slot->stream = streams[stream];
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

	struct slot *slot = &slots[below(seed, slot_count)];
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
	uint64_t seed = first_seed * thread_count + (uintptr_t)index + 1;
	for (uint64_t i = 0; i < steps_each; i++) {
		step(&seed);
		if (below(&seed, 2000) == 0) {
			enum vrampool_status status = job_defragment();
			CHECK(status == VRAMPOOL_OK || status == VRAMPOOL_BUSY);
			pass_count += status == VRAMPOOL_OK;
		}
		if (below(&seed, 200) == 0)
			OK(simgpu_set_pace(streams[below(&seed, stream_count)],
					   paces[below(&seed, 3)]));
		uint64_t done = ++step_count;
		if (done % PROGRESS_STEPS == 0)
			fprintf(stderr, "%llu operations\n",
				(unsigned long long)done);
	}
	return NULL;
}

static void
read_argument(void)
{
	uint64_t *fields[] = {&steps_each, &first_seed, &thread_count,
			      &stream_count};
	const char *text = job_argument;
	for (size_t i = 0; i < sizeof(fields) / sizeof(*fields) && *text; i++) {
		char *rest;
		*fields[i] = strtoull(text, &rest, 10);
		text = rest + (*rest == ':');
	}
	CHECK(!*text && thread_count > 0 && stream_count >= DEVICES);
	steps_each /= thread_count;
	slot_count = FEWEST_SLOTS > 2 * thread_count ? FEWEST_SLOTS
						     : 2 * thread_count;
}

/* On two cards. The argument is OPERATIONS[:SEED[:THREADS[:STREAMS]]]. */
JOB(stress)
{
	read_argument();
	slots = calloc(slot_count, sizeof(*slots));
	streams = calloc(stream_count, sizeof(cudaStream_t));
	pthread_t *threads = calloc(thread_count, sizeof(*threads));
	CHECK(slots && streams && threads);
	for (size_t i = 0; i < slot_count; i++)
		pthread_mutex_init(&slots[i].lock, NULL);
	for (size_t i = 0; i < stream_count; i++) {
		OK(cudaSetDevice((int)(i % DEVICES)));
		streams[i] = job_stream(SIMGPU_HELD);
	}

	/* No thread may finish before the last one has been started. */
	pthread_rwlock_wrlock(&global_capture);
	for (uintptr_t i = 0; i < thread_count; i++)
		OK(pthread_create(&threads[i], NULL, work, (void *)i));
	pthread_rwlock_unlock(&global_capture);
	for (size_t i = 0; i < thread_count; i++)
		OK(pthread_join(threads[i], NULL));
	free(threads);

	uint64_t seed = 0;
	for (size_t i = 0; i < slot_count; i++)
		if (slots[i].block)
			empty(&slots[i], &seed);
	for (int device = 0; device < DEVICES; device++) {
		OK(cudaSetDevice(device));
		OK(cudaDeviceSynchronize());
	}
	OK(job_release());
	for (int device = 0; device < DEVICES; device++) {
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
	COMPARE(verified_count, >, step_count / 32);
	COMPARE(capture_count, >, step_count / 16000);
	printf("%llu operations, %llu checks of data, %llu captures, %llu passes\n",
	       (unsigned long long)step_count,
	       (unsigned long long)verified_count,
	       (unsigned long long)capture_count,
	       (unsigned long long)pass_count);
}
