#include "cli/util/format.h"

#include <inttypes.h>
#include <stdio.h>

struct units_text
format_rank(int64_t rank)
{
	struct units_text out = {"-"};
	if (rank >= 0)
		snprintf(out.text, sizeof(out.text), "%" PRId64, rank);
	return out;
}
