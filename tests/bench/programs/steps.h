/* steps.h: where a trace's first steps end. Traces do not mark their steps. */
#pragma once

#include <cstdint>
#include <span>

extern "C" {
#include "cli/trace/trace.h"
}

struct steps {
	uint64_t step_events; /* 0 unless the trace has a fixed shape. */
	uint64_t first_steady_event;
};

/*
 * A trace has a fixed shape if its middle half repeats one run of allocations
 * and frees, its step, with the same sizes. It is steady once that step has
 * been played twice. Any other trace is steady after its first quarter.
 */
steps find_steps(std::span<const trace_event> events);
