/* format.h: sizes, times and processes, as people read them. */
#pragma once

#include <stdint.h>

#include "base/units.h"

/* Each of these lasts until the end of the full expression. */
#define SIZE(bytes) units_bytes(bytes).text
#define DURATION(seconds) units_duration(seconds).text
#define RANK(rank) format_rank(rank).text

/* The number, or "-" for none. */
struct units_text format_rank(int64_t rank);

static inline double
percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}
