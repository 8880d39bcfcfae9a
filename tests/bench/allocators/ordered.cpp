/* The stream-ordered calls: the driver's, or vrampool's under the preload. */
#include <cstdlib>

#include "allocator.h"
#include "support.h"

/* Asks for a block that fits only over two free ranges, and frees it all. */
static void
make_large_view()
{
	constexpr uint64_t part_bytes = 64 * MIB;
	void *parts[4];
	for (void *&part : parts)
		part = allocator_take(part_bytes, nullptr);
	allocator_give(parts[0], part_bytes, nullptr);
	allocator_give(parts[2], part_bytes, nullptr);
	allocator_give(allocator_take(2 * part_bytes, nullptr), 2 * part_bytes,
		       nullptr);
	allocator_give(parts[1], part_bytes, nullptr);
	allocator_give(parts[3], part_bytes, nullptr);
}

void
allocator_start()
{
	/* As the frameworks do, so that the driver's pool keeps its memory. */
	cudaMemPool_t pool;
	uint64_t threshold_bytes = UINT64_MAX;
	check(cudaDeviceGetDefaultMemPool(&pool, 0),
	      "cudaDeviceGetDefaultMemPool");
	check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold,
				      &threshold_bytes),
	      "cudaMemPoolSetAttribute");
	if (getenv("BENCH_LARGE_VIEW"))
		make_large_view();
}

void *
allocator_take(size_t bytes, cudaStream_t stream)
{
	void *block;
	if (!fits(cudaMallocAsync(&block, bytes, stream), "cudaMallocAsync"))
		return nullptr;
	return block;
}

void
allocator_give(void *block, size_t, cudaStream_t stream)
{
	check(cudaFreeAsync(block, stream), "cudaFreeAsync");
}
