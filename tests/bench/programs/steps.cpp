#include "steps.h"

#include <vector>

constexpr uint64_t SETTLING_STEPS = 2;

static bool
are_alike(const trace_event &a, const trace_event &b)
{
	return a.op == b.op && a.size_bytes == b.size_bytes;
}

/* The least shift that matches them with themselves, by their borders. */
static uint64_t
period_of(std::span<const trace_event> events)
{
	std::vector<uint64_t> borders(events.size());
	uint64_t border = 0;
	for (uint64_t i = 1; i < events.size(); i++) {
		while (border > 0 && !are_alike(events[i], events[border]))
			border = borders[border - 1];
		border += are_alike(events[i], events[border]);
		borders[i] = border;
	}
	return events.size() - border;
}

steps
find_steps(std::span<const trace_event> events)
{
	uint64_t quarter = events.size() / 4;
	uint64_t period = period_of(events.subspan(quarter, 2 * quarter));
	if (period == 0 || period > quarter)
		return {0, quarter};
	uint64_t first = quarter;
	while (first > 0 &&
	       are_alike(events[first - 1], events[first - 1 + period]))
		first--;
	return {period, first + SETTLING_STEPS * period};
}
