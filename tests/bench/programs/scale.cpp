/* Gives a job a history of one kind and size, and then times each call. */
#include <algorithm>
#include <barrier>
#include <ctime>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "allocator.h"
#include "heap_use.h"
#include "support.h"

constexpr int BATCHES = 9;
constexpr uint64_t SMALL_BYTES = 4 * KIB;
constexpr uint64_t PAIRS_PER_THREAD = 2000;

static std::vector<cudaStream_t> streams;
static char *latest_block;

static void *
take(uint64_t bytes, cudaStream_t stream)
{
	void *block = allocator_take(bytes, stream);
	if (!block)
		fail("scale", "a request that fits was refused");
	return block;
}

static void
pair(cudaStream_t stream)
{
	allocator_give(take(SMALL_BYTES, stream), SMALL_BYTES, stream);
}

static void
refuse(uint64_t bytes)
{
	if (allocator_take(bytes, streams[0]))
		fail("scale", "a request that cannot fit was served");
}

/* Every other hole straddles two pages, and so has no page to give. */
static void
make_holes(uint64_t count)
{
	std::vector<void *> holes;
	for (uint64_t i = 0; i < count; i++) {
		holes.push_back(take(2 * MIB, streams[0]));
		take(MIB, streams[0]);
	}
	for (void *hole : holes)
		allocator_give(hole, 2 * MIB, streams[0]);
	check(cudaStreamSynchronize(streams[0]), "cudaStreamSynchronize");
}

/* Each has work that never finishes, and frees behind it. */
static void
make_streams(uint64_t count)
{
	while (streams.size() < count) {
		cudaStream_t stream = streams.emplace_back(new_stream());
		hold_stream(stream);
		void *block = take(MIB, stream);
		check(cudaMemsetAsync(block, 0, 1, stream), "cudaMemsetAsync");
		allocator_give(block, MIB, stream);
	}
}

static uint64_t
process_cpu_ns()
{
	timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1000 * MILLISECOND_NS + now.tv_nsec;
}

static double contended_pair_ns;

/* They all make pairs at once, and then stay. */
static void
make_threads(uint64_t count)
{
	auto *meeting = new std::barrier(ptrdiff_t(count + 1));
	for (uint64_t i = 0; i < count; i++)
		std::thread([meeting] {
			cudaStream_t stream = new_stream();
			pair(stream);
			meeting->arrive_and_wait();
			meeting->arrive_and_wait();
			for (uint64_t j = 0; j < PAIRS_PER_THREAD; j++)
				pair(stream);
			meeting->arrive_and_wait();
			meeting->arrive_and_wait();
		}).detach();
	meeting->arrive_and_wait();
	uint64_t start_ns = process_cpu_ns();
	meeting->arrive_and_wait();
	meeting->arrive_and_wait();
	contended_pair_ns = double(process_cpu_ns() - start_ns) /
			    (count * PAIRS_PER_THREAD);
}

static void
make_tensors(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		take(512 << i % 8, streams[0]);
}

/* On a card of 80 GiB. One is over the card, and the next over its rest. */
static void
make_refusals(uint64_t count)
{
	take(2 * KIB * MIB, streams[0]);
	for (uint64_t i = 0; i < count; i++)
		refuse(i % 2 ? MIB * MIB : 79 * KIB * MIB);
}

/* The median batch's CPU time for one call. */
template <typename Call>
static double
time_ns(int calls_per_batch, Call call)
{
	double times_ns[BATCHES];
	for (double &each_ns : times_ns) {
		uint64_t start_ns = thread_cpu_ns();
		for (int i = 0; i < calls_per_batch; i++)
			call(i);
		each_ns = double(thread_cpu_ns() - start_ns) / calls_per_batch;
	}
	std::ranges::sort(times_ns);
	return times_ns[BATCHES / 2];
}

int
main(int argc, char **argv)
{
	const std::map<std::string, void (*)(uint64_t)> histories = {
		{"holes", make_holes},       {"streams", make_streams},
		{"threads", make_threads},   {"tensors", make_tensors},
		{"refusals", make_refusals},
	};
	if (argc != 3 || !histories.contains(argv[1]))
		fail("usage", "scale KIND COUNT");
	start();
	streams.push_back(new_stream());
	pair(streams[0]);
	histories.at(argv[1])(whole_number(argv[2]));
	double heap_bytes = double(library_heap_bytes());

	double pair_ns =
		time_ns(1000, [](int i) { pair(streams[i % streams.size()]); });
	double growth_ns = time_ns(8, [](int) {
		latest_block = (char *)take(12 * MIB, streams[0]);
	});
	double memory_query_ns = time_ns(200, [](int) {
		size_t free_bytes;
		size_t total_bytes;
		check(cudaMemGetInfo(&free_bytes, &total_bytes),
		      "cudaMemGetInfo");
	});
	double pointer_query_ns = time_ns(200, [](int i) {
		cudaPointerAttributes attributes;
		check(cudaPointerGetAttributes(&attributes,
					       latest_block + (i + 1) * KIB),
		      "cudaPointerGetAttributes");
	});
	double refusal_ns = time_ns(20, [](int) { refuse(MIB * MIB); });
	double stream_ns = time_ns(20, [](int) {
		cudaStream_t stream = new_stream();
		pair(stream);
		check(cudaStreamDestroy(stream), "cudaStreamDestroy");
	});
	finish({
		{"pair_ns", std::max(pair_ns, contended_pair_ns)},
		{"growth_ns", growth_ns},
		{"memory_query_ns", memory_query_ns},
		{"pointer_query_ns", pointer_query_ns},
		{"refusal_ns", refusal_ns},
		{"stream_ns", stream_ns},
		{"heap_bytes", heap_bytes},
	});
}
