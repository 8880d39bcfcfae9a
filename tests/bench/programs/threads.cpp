/* Compares the throughput of two threads, on their own streams, with one's. */
#include <algorithm>
#include <barrier>
#include <thread>

#include "churn.h"
#include "support.h"

/* A CPU's speed changes from moment to moment, so each round is short. */
constexpr int ROUNDS = 100;
constexpr uint64_t ROUND_NS = 4 * MILLISECOND_NS;

struct lap {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t pairs;
};

static lap
run_lap(churn &state)
{
	uint64_t start_ns = wall_ns();
	uint64_t pairs = churn_for(state, ROUND_NS);
	return {start_ns, wall_ns(), pairs};
}

static double
pairs_per_ns(const lap &only)
{
	return double(only.pairs) / (only.end_ns - only.start_ns);
}

/* From the first start to the last end, so that taking turns gains nothing. */
static double
pairs_per_ns(const lap &first, const lap &second)
{
	return double(first.pairs + second.pairs) /
	       (std::max(first.end_ns, second.end_ns) -
		std::min(first.start_ns, second.start_ns));
}

int
main(int argc, char **argv)
{
	if (argc != 4)
		fail("usage", "threads LIVE_BLOCKS LEAST_BYTES MOST_BYTES");
	start();

	lap alone[ROUNDS][2];
	lap together[ROUNDS][2];
	std::barrier meeting(2);
	auto work = [&](int nth) {
		churn state = churn_start(whole_number(argv[1]),
					  whole_number(argv[2]),
					  whole_number(argv[3]), nth + 1);
		pin_to_cpu(nth);
		for (int round = 0; round < ROUNDS; round++) {
			for (int turn = 0; turn < 2; turn++) {
				meeting.arrive_and_wait();
				if (turn == nth)
					alone[round][nth] = run_lap(state);
			}
			meeting.arrive_and_wait();
			together[round][nth] = run_lap(state);
		}
	};
	std::thread second(work, 1);
	work(0);
	second.join();

	double one[ROUNDS];
	double two[ROUNDS];
	double gains[ROUNDS];
	for (int round = 0; round < ROUNDS; round++) {
		one[round] = (pairs_per_ns(alone[round][0]) +
			      pairs_per_ns(alone[round][1])) /
			     2;
		two[round] =
			pairs_per_ns(together[round][0], together[round][1]);
		gains[round] = two[round] / one[round];
	}
	for (auto *figures : {&one, &two, &gains})
		std::ranges::sort(*figures);
	finish({
		{"fits", 1},
		{"one_pairs_per_us", 1000 * one[ROUNDS / 2]},
		{"two_pairs_per_us", 1000 * two[ROUNDS / 2]},
		{"gain", gains[ROUNDS / 2]},
		{"best_gain", two[ROUNDS - 1] / one[ROUNDS - 1]},
	});
}
