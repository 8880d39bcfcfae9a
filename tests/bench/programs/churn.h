/*
 * churn.h: a set of live blocks on one stream. Each pair frees a random block
 * and allocates another in its place, of a log-uniform size. The sequence is
 * the same for every allocator.
 */
#pragma once

#include <cstdint>
#include <cuda_runtime_api.h>
#include <vector>

struct churn_block {
	void *address;
	uint64_t size_bytes;
};

/* One thread uses it. The alignment keeps two off the same cache line. */
struct alignas(128) churn {
	std::vector<churn_block> blocks;
	std::vector<uint32_t> sizes;
	uint64_t random;
	cudaStream_t stream;
};

/*
 * Allocates the blocks and warms the allocator up. Running out of memory, here
 * or later, finishes the program with "fits" at 0.
 */
churn churn_start(uint64_t live_blocks, uint64_t least_bytes,
		  uint64_t most_bytes, uint64_t seed);

/* Runs for about that much wall time, and returns the number of pairs. */
uint64_t churn_for(churn &state, uint64_t duration_ns);
