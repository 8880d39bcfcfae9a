/* lag.h: keeps the simulated GPU some way behind the host, as a card is. */
#pragma once

#include <cstdint>
#include <cuda_runtime_api.h>
#include <deque>

struct lag {
	uint64_t block_count;
	uint64_t wait_count; /* Its own waits, which are no allocator's. */
	std::deque<cudaEvent_t> events;
};

/* Queues a write to a new block, and lets the oldest queued work run. */
void lag_use_block(lag &state, void *block, cudaStream_t stream);
