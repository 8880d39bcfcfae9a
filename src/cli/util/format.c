#include "cli/util/format.h"

#include <inttypes.h>
#include <stdio.h>

struct units_text
format_duration(double seconds)
{
	struct units_text out;
	if (seconds < 120)
		snprintf(out.text, sizeof(out.text), "%.1f s", seconds);
	else if (seconds < 7200)
		snprintf(out.text, sizeof(out.text), "%.1f min", seconds / 60);
	else
		snprintf(out.text, sizeof(out.text), "%.1f h", seconds / 3600);
	return out;
}

struct units_text
format_rank(int64_t rank)
{
	struct units_text out = {"-"};
	if (rank >= 0)
		snprintf(out.text, sizeof(out.text), "%" PRId64, rank);
	return out;
}
