/*
 * table.h: how the runtime and the stand-in libraries reach the driver. As in
 * NVIDIA's, each has a table of its own, filled by cuGetProcAddress.
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>

#include "../newer_types.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Every library's statuses are ints, and 0 is success. */
#define TRY(call)                                                              \
	do {                                                                   \
		int tried = (int)(call);                                       \
		if (tried)                                                     \
			return tried;                                          \
	} while (0)

/* An entry that the driver lacks fails with "not supported". */
struct driver {
#define ROW(form, name, suffix, since, rules, function, ...)                   \
	int (*name##suffix)(__VA_ARGS__);
#include "../entry_points.inc"
#undef ROW
};

/* Fills the tables at its first call. False if there is no driver. */
bool table_load(void);

extern struct driver tables[2] __attribute__((visibility("hidden")));

/* The table in which stream 0 is the legacy or the per-thread stream. */
static inline const struct driver *
table_get(bool per_thread)
{
	return &tables[per_thread];
}
