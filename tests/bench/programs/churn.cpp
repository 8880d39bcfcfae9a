#include "churn.h"

#include <cmath>

#include "allocator.h"
#include "support.h"

/* Sizes come from a table, so that the loop calls no pow(). */
constexpr uint64_t SIZE_COUNT = 4096;
constexpr uint64_t PAIRS_PER_CLOCK_READ = 256;

constexpr uint64_t WARM_UP_PAIRS = 200000;
constexpr uint64_t WARM_UP_PAIRS_PER_BLOCK = 4;
/* Bare cudaMalloc would take minutes over that many pairs. */
constexpr uint64_t LONGEST_WARM_UP_NS = 3000 * MILLISECOND_NS;

/* A 64-bit linear congruential generator, whose high half is good enough. */
static inline uint64_t
random_below(churn &state, uint64_t bound)
{
	state.random = state.random * 6364136223846793005U + 1;
	return (state.random >> 32) * bound >> 32;
}

[[noreturn, gnu::noinline]] static void
finish_without_fit()
{
	finish({{"fits", 0}});
}

static inline void
fill(churn &state, churn_block &block)
{
	block.size_bytes = state.sizes[random_below(state, SIZE_COUNT)];
	block.address = allocator_take(block.size_bytes, state.stream);
	if (!block.address)
		finish_without_fit();
}

static void
run_pairs(churn &state)
{
	for (uint64_t i = 0; i < PAIRS_PER_CLOCK_READ; i++) {
		churn_block &block =
			state.blocks[random_below(state, state.blocks.size())];
		allocator_give(block.address, block.size_bytes, state.stream);
		fill(state, block);
	}
}

churn
churn_start(uint64_t live_blocks, uint64_t least_bytes, uint64_t most_bytes,
	    uint64_t seed)
{
	churn state = {
		std::vector<churn_block>(live_blocks), {}, seed, new_stream()};
	double span = double(most_bytes) / double(least_bytes);
	for (uint64_t i = 0; i < SIZE_COUNT; i++)
		state.sizes.push_back(least_bytes *
				      std::pow(span, i / (SIZE_COUNT - 1.0)));
	for (churn_block &block : state.blocks)
		fill(state, block);

	uint64_t wanted = WARM_UP_PAIRS + WARM_UP_PAIRS_PER_BLOCK * live_blocks;
	uint64_t end_ns = wall_ns() + LONGEST_WARM_UP_NS;
	for (uint64_t done = 0; done < wanted && wall_ns() < end_ns;
	     done += PAIRS_PER_CLOCK_READ)
		run_pairs(state);
	return state;
}

uint64_t
churn_for(churn &state, uint64_t duration_ns)
{
	uint64_t end_ns = wall_ns() + duration_ns;
	uint64_t pairs = 0;
	do {
		run_pairs(state);
		pairs += PAIRS_PER_CLOCK_READ;
	} while (wall_ns() < end_ns);
	return pairs;
}
