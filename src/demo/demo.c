/*
 * demo.c: an ordinary CUDA program that fragments its memory and recovers.
 *
 * scripts/demo runs it with a fixed pool. It knows of vrampool only through
 * dlsym, and only to show the pool's figures.
 */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vrampool.h>

#define MIB ((size_t)1 << 20)
#define BLOCK_BYTES (64 * MIB)
#define MAX_BLOCKS 4096
#define MIN_BLOCKS 8
/* Each block is marked at the start of each of its 2 MiB pages. */
#define MARK_SPACING_BYTES (2 * MIB)
#define IDLE_POLL_MS 100
#define IDLE_PATIENCE_MS 30000

#define CHECK(call) check(#call, call)

static char *blocks[MAX_BLOCKS];

static _Noreturn void
fail(const char *message)
{
	fprintf(stderr, "demo: %s\n", message);
	exit(EXIT_FAILURE);
}

static void
check(const char *call, cudaError_t error)
{
	if (error != cudaSuccess) {
		fprintf(stderr, "demo: %s: %s\n", call,
			cudaGetErrorName(error));
		exit(EXIT_FAILURE);
	}
}

static struct vrampool_stats
pool_stats(void)
{
	__typeof__(vrampool_get_stats) *get_stats =
		(__typeof__(get_stats))dlsym(RTLD_DEFAULT,
					     "vrampool_get_stats");
	struct vrampool_stats stats;

	if (!get_stats || get_stats(0, &stats, sizeof(stats)) != VRAMPOOL_OK)
		fail("the pool is not active; start this program with scripts/demo");
	return stats;
}

static void
show_pool(void)
{
	struct vrampool_stats stats = pool_stats();

	printf("   live %zu MiB, free %zu MiB, largest free block %zu MiB: fragmentation index %.1f\n",
	       (size_t)stats.live_bytes / MIB,
	       (size_t)stats.pool_free_bytes / MIB,
	       (size_t)stats.largest_free_bytes / MIB,
	       stats.fragmentation_percent);
}

/* A mark is its own address, so no two are alike. */
static void
write_marks(char *block, size_t size_bytes)
{
	for (char *at = block; at < block + size_bytes;
	     at += MARK_SPACING_BYTES)
		CHECK(cudaMemcpy(at, &at, sizeof(at), cudaMemcpyHostToDevice));
}

static void
verify_marks(const char *block, size_t size_bytes)
{
	for (const char *at = block; at < block + size_bytes;
	     at += MARK_SPACING_BYTES) {
		const char *mark;
		CHECK(cudaMemcpy(&mark, at, sizeof(mark),
				 cudaMemcpyDeviceToHost));
		if (mark != at)
			fail("live data has changed");
	}
}

static size_t
fill_pool(void)
{
	size_t free_bytes, total_bytes;

	CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
	size_t count = free_bytes / BLOCK_BYTES;
	if (count < MIN_BLOCKS)
		fail("under 512 MiB of GPU memory is free");
	if (count > MAX_BLOCKS)
		count = MAX_BLOCKS;
	for (size_t i = 0; i < count; i++) {
		CHECK(cudaMalloc((void **)&blocks[i], BLOCK_BYTES));
		write_marks(blocks[i], BLOCK_BYTES);
	}
	return count;
}

/* Makes no CUDA call, and returns once the pool's own thread has acted. */
static void
idle(void)
{
	const struct timespec pause = {.tv_nsec = IDLE_POLL_MS * 1000000L};

	for (int waited_ms = 0; pool_stats().fragmentation_percent >= 5;
	     waited_ms += IDLE_POLL_MS) {
		if (waited_ms >= IDLE_PATIENCE_MS)
			fail("the pool did not defragment while idle");
		nanosleep(&pause, NULL);
	}
}

/* Prints the free MiB, so that the script can choose a limit that fits. */
static void
probe(void)
{
	size_t free_bytes, total_bytes;

	CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
	printf("%zu\n", free_bytes / MIB);
}

int
main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "--probe") == 0) {
		probe();
		return EXIT_SUCCESS;
	}
	/* Keep our lines in order with the pool's, which go to stderr. */
	setvbuf(stdout, NULL, _IOLBF, 0);

	size_t count = fill_pool();
	printf("1. Filled the pool with %zu blocks of 64 MiB.\n", count);
	show_pool();

	for (size_t i = 1; i < count; i += 2)
		CHECK(cudaFree(blocks[i]));
	puts("2. Freed every other block.");
	show_pool();

	idle();
	puts("3. Idled, while the pool moved its free pages together.");
	show_pool();

	size_t large_bytes = count / 2 * BLOCK_BYTES - BLOCK_BYTES / 2;
	char *large;
	CHECK(cudaMalloc((void **)&large, large_bytes));
	write_marks(large, large_bytes);
	printf("4. Allocated one block of %zu MiB from what were 64 MiB holes.\n",
	       large_bytes / MIB);
	show_pool();

	verify_marks(large, large_bytes);
	CHECK(cudaFree(large));
	for (size_t i = 0; i < count; i += 2) {
		verify_marks(blocks[i], BLOCK_BYTES);
		CHECK(cudaFree(blocks[i]));
	}
	puts("5. Every live block kept its address and its data.\n");
	return EXIT_SUCCESS;
}
