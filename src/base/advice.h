/* advice.h: the judgements that the log and the command share. */
#pragma once

#include <stdbool.h>

#include "base/units.h"

/* A high index matters only if much of the free memory is stranded. */
static inline bool
advice_is_severe(double index, uint64_t stranded_bytes, uint64_t cap_bytes)
{
	return index > 70 &&
	       stranded_bytes >= max_u64(64 * MIB, cap_bytes / 20);
}
