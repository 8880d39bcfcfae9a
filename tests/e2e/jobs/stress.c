/* Threads, streams, devices and idle passes at random, against a model. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "job.h"

#define THREADS 8
#define SLOTS 48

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
static atomic_uint_fast64_t verified_count;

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

static void *
work(void *index)
{
	uint64_t seed = (uintptr_t)index + 1;
	for (uint64_t step = 0; step < steps_each; step++) {
		struct slot *slot = &slots[below(&seed, THREADS * SLOTS)];
		pthread_mutex_lock(&slot->lock);
		if (slot->block)
			empty(slot, &seed);
		else
			fill(slot, &seed);
		pthread_mutex_unlock(&slot->lock);

		if (below(&seed, 2000) == 0)
			OK(job_defragment());
		if (below(&seed, 200) == 0)
			OK(simgpu_set_pace(
				streams[below(&seed, 2)][below(&seed, THREADS)],
				below(&seed, 2) ? SIMGPU_HELD : SIMGPU_LAZY));
	}
	return NULL;
}

/* On two cards. The argument is the number of operations. */
JOB(stress)
{
	steps_each = strtoull(job_argument, NULL, 10) / THREADS;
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
		COMPARE(stats.peak_held_bytes, <=, stats.cap_bytes);
		if (!getenv("GROWTH_MODE"))
			EQUAL(simgpu_used_bytes(device), 0);
	}
	COMPARE(verified_count, >, steps_each / 4);
}
