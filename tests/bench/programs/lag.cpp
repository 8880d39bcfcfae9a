#include "lag.h"

#include "support.h"

/* Primes, so that the GPU is at another point in each of a job's steps. */
constexpr uint64_t BLOCKS_PER_EVENT = 17;
constexpr size_t EVENTS_BEHIND = 5;

void
lag_use_block(lag &state, void *block, cudaStream_t stream)
{
	hold_stream(stream);
	check(cudaMemsetAsync(block, 0, 1, stream), "cudaMemsetAsync");
	if (++state.block_count % BLOCKS_PER_EVENT != 0)
		return;
	cudaEvent_t &event = state.events.emplace_back();
	check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming),
	      "cudaEventCreateWithFlags");
	check(cudaEventRecord(event, stream), "cudaEventRecord");
	if (state.events.size() <= EVENTS_BEHIND)
		return;
	check(cudaEventSynchronize(state.events.front()),
	      "cudaEventSynchronize");
	check(cudaEventDestroy(state.events.front()), "cudaEventDestroy");
	state.events.pop_front();
	state.wait_count++;
}
