/* Plays a trace's allocations and frees, and nothing else. */
#include <cerrno>
#include <cstring>
#include <vector>

extern "C" {
#include "cli/trace_csv.h"
}

#include "allocator.h"
#include "support.h"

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
	if (result.totals.devices > 1 || result.totals.streams > 1)
		fail(path, "the benchmark plays one stream of one device");
	return result;
}

int
main(int argc, char **argv)
{
	if (argc != 2)
		fail("usage", "trace PATH");
	trace script = read_trace(argv[1]);
	std::vector<void *> blocks(script.totals.blocks);
	start();

	uint64_t modelled_before_ns = modelled_ns();
	uint64_t calls_before = memory_calls();
	uint32_t played = 0;
	for (; played < script.totals.events; played++) {
		const trace_event &event = script.events[played];
		void *&block = blocks[event.block];
		if (event.size_bytes == 0)
			continue;
		if (event.op == TRACE_FREE)
			allocator_give(block, event.size_bytes, nullptr);
		else if (!(block = allocator_take(event.size_bytes, nullptr)))
			break;
	}
	finish({
		{"fits", double(played == script.totals.events)},
		{"peak_live_bytes", double(script.totals.peak_live_bytes)},
		{"modelled_ns", double(modelled_ns() - modelled_before_ns)},
		{"memory_calls", double(memory_calls() - calls_before)},
	});
}
