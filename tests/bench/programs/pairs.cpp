/* Times a warm allocate-and-free pair in one thread. */
#include <algorithm>
#include <thread>

#include "churn.h"
#include "sampler.h"
#include "support.h"

constexpr int BATCHES = 21;
constexpr uint64_t BATCH_NS = 10 * MILLISECOND_NS;
constexpr uint64_t SAMPLING_CPU_NS = 300 * MILLISECOND_NS;

static double
cuda_share(churn &state)
{
	sampler_start();
	for (uint64_t end_ns = thread_cpu_ns() + SAMPLING_CPU_NS;
	     thread_cpu_ns() < end_ns;)
		churn_for(state, BATCH_NS);
	return sampler_stop();
}

static void
measure(uint64_t live_blocks, uint64_t least_bytes, uint64_t most_bytes)
{
	churn state = churn_start(live_blocks, least_bytes, most_bytes, 1);
	/* Only now, or a thread that the allocator starts would be pinned. */
	pin_to_cpu(0);

	/* CPU time leaves out what other programs take from this one. */
	double pair_ns[BATCHES];
	double all_pairs = 0;
	uint64_t modelled_before_ns = modelled_ns();
	for (double &batch : pair_ns) {
		uint64_t before_ns = thread_cpu_ns();
		double pairs = churn_for(state, BATCH_NS);
		batch = (thread_cpu_ns() - before_ns) / pairs;
		all_pairs += pairs;
	}
	uint64_t all_modelled_ns = modelled_ns() - modelled_before_ns;
	std::ranges::sort(pair_ns);

	finish({
		{"fits", 1},
		{"host_ns", pair_ns[BATCHES / 2]},
		{"cuda_share", is_simulated() ? cuda_share(state) : 0},
		{"modelled_ns", all_modelled_ns / all_pairs},
	});
}

int
main(int argc, char **argv)
{
	if (argc != 4)
		fail("usage", "pairs LIVE_BLOCKS LEAST_BYTES MOST_BYTES");
	start();
	/*
	 * The C library's locks are cheaper in a process with one thread. No
	 * process on a real driver is such, so none here may be.
	 */
	std::thread(measure, whole_number(argv[1]), whole_number(argv[2]),
		    whole_number(argv[3]))
		.join();
}
