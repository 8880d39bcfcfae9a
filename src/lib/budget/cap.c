#include "budget/cap.h"

#include "base/state_layout.h"
#include "base/units.h"
#include "common/config.h"

/* 0 is none. The first is for devices that have no size of their own. */
static _Atomic uint64_t every_bytes;
static _Atomic uint64_t listed_bytes[STATE_DEVICE_LIMIT];

static uint64_t
commanded_bytes(int ordinal)
{
	uint64_t bytes = ordinal >= 0 && ordinal < STATE_DEVICE_LIMIT
				 ? listed_bytes[ordinal]
				 : 0;
	return bytes ? bytes : every_bytes;
}

uint64_t
cap_limit_bytes(int ordinal, uint64_t total_bytes)
{
	uint64_t bytes = commanded_bytes(ordinal);
	if (bytes == 0)
		return options_cap_bytes(&settings, ordinal, total_bytes);
	return min_u64(
		min_u64(bytes, total_bytes),
		options_group_limit_bytes(&settings, ordinal, total_bytes));
}

bool
cap_is_commanded(int ordinal)
{
	return commanded_bytes(ordinal) > 0;
}

void
cap_command(const struct limits *limits)
{
	if (limits->pair_count == 0)
		every_bytes = limits->every_bytes;
	for (int ordinal = 0; ordinal < STATE_DEVICE_LIMIT; ordinal++) {
		if (limits->pair_count == 0)
			listed_bytes[ordinal] = 0;
		else if (options_limit_bytes(limits, ordinal) > 0)
			listed_bytes[ordinal] =
				options_limit_bytes(limits, ordinal);
	}
}
