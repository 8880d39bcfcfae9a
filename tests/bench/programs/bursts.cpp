/* Needs the same memory at a fixed interval, and frees it in between. */
#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "allocator.h"
#include "support.h"

constexpr uint64_t BLOCK_BYTES = 64 * MIB;

static void
run_burst(uint64_t total_bytes, cudaStream_t stream)
{
	std::vector<void *> blocks(total_bytes / BLOCK_BYTES);
	for (void *&block : blocks)
		if (!(block = allocator_take(BLOCK_BYTES, stream)))
			fail("bursts", "an allocation was refused");
	for (void *block : blocks)
		allocator_give(block, BLOCK_BYTES, stream);
	check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

int
main(int argc, char **argv)
{
	if (argc != 4)
		fail("usage", "bursts COUNT BYTES INTERVAL_MS");
	uint64_t count = whole_number(argv[1]);
	uint64_t total_bytes = whole_number(argv[2]);
	std::chrono::milliseconds interval(whole_number(argv[3]));
	start();
	cudaStream_t stream = new_stream();

	std::vector<figure> figures;
	auto began = std::chrono::steady_clock::now();
	/* What was mapped in the pause before a burst counts towards it. */
	uint64_t maps = calls_of("cuMemMap");
	for (uint64_t burst = 0; burst < count; burst++) {
		std::this_thread::sleep_until(began + burst * interval);
		run_burst(total_bytes, stream);
		uint64_t before = std::exchange(maps, calls_of("cuMemMap"));
		figures.push_back({"map_calls_" + std::to_string(burst + 1),
				   double(maps - before)});
	}
	finish(figures);
}
