/* Plays a trace's allocations and frees. With "lag", the GPU has work too. */
#include <cerrno>
#include <cstring>
#include <span>
#include <vector>

extern "C" {
#include "cli/trace/read_csv.h"
}

#include "allocator.h"
#include "lag.h"
#include "steps.h"
#include "support.h"

/* A block is freed on its own stream, as the peers' calls can name no other. */
struct live_block {
	void *address;
	cudaStream_t stream;
};

struct call_counts {
	uint64_t map;
	uint64_t unmap;
	uint64_t memory;
	uint64_t wait;
};

static call_counts
count_calls(const lag &gpu)
{
	return {calls_of("cuMemMap"), calls_of("cuMemUnmap"), memory_calls(),
		wait_calls() - gpu.wait_count};
}

static trace
read_trace(const char *path)
{
	FILE *file = fopen(path, "r");
	if (!file)
		fail(path, strerror(errno));
	trace result;
	trace_error error;
	if (!trace_read_csv(file, &result, &error))
		fail(path, error.message);
	fclose(file);
	if (result.totals.devices > 1)
		fail(path, "the benchmark plays only device 0");
	return result;
}

int
main(int argc, char **argv)
{
	bool lags = argc == 3 && strcmp(argv[2], "lag") == 0;
	if (argc != 2 && !lags)
		fail("usage", "trace PATH [lag]");
	trace script = read_trace(argv[1]);
	std::vector<live_block> blocks(script.totals.blocks);
	steps shape = find_steps({script.events, script.totals.events});
	start();
	std::vector<cudaStream_t> streams(script.totals.streams);
	for (const trace_event &event :
	     std::span(script.events, script.totals.events))
		if (!event.on_default_stream && !streams[event.stream])
			streams[event.stream] = new_stream();

	lag gpu{};
	uint64_t modelled_before_ns = modelled_ns();
	call_counts first = count_calls(gpu);
	call_counts settled = first;
	uint32_t played = 0;
	for (; played < script.totals.events; played++) {
		if (played == shape.first_steady_event)
			settled = count_calls(gpu);
		const trace_event &event = script.events[played];
		live_block &block = blocks[event.block];
		if (event.size_bytes == 0)
			continue;
		if (event.op == TRACE_FREE) {
			allocator_give(block.address, event.size_bytes,
				       block.stream);
			continue;
		}
		block.stream = streams[event.stream];
		block.address = allocator_take(event.size_bytes, block.stream);
		if (!block.address)
			break;
		if (lags)
			lag_use_block(gpu, block.address, block.stream);
	}
	call_counts last = count_calls(gpu);
	/* A trace that stopped in its first steps made no calls after them. */
	if (played <= shape.first_steady_event)
		settled = last;
	finish({
		{"fits", double(played == script.totals.events)},
		{"peak_live_bytes", double(script.totals.peak_live_bytes)},
		{"peak_held_bytes", double(peak_used_bytes())},
		{"events", double(script.totals.events)},
		{"step_events", double(shape.step_events)},
		{"first_steady_event", double(shape.first_steady_event)},
		{"modelled_ns", double(modelled_ns() - modelled_before_ns)},
		{"memory_calls", double(last.memory - first.memory)},
		{"map_calls", double(last.map - first.map)},
		{"unmap_calls", double(last.unmap - first.unmap)},
		{"wait_calls", double(last.wait - first.wait)},
		{"steady_memory_calls", double(last.memory - settled.memory)},
		{"steady_map_calls", double(last.map - settled.map)},
		{"steady_unmap_calls", double(last.unmap - settled.unmap)},
		{"steady_wait_calls", double(last.wait - settled.wait)},
	});
}
