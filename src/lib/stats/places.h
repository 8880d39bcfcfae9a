/*
 * places.h: the lines of Python source that have been seen. There is one record
 * for each, which never changes and is never freed. Every function is
 * thread-safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PLACE_LIMIT 8192
#define PLACE_PATH_BYTES 320
#define PLACE_FUNCTION_BYTES 64

struct place {
	unsigned id; /* Above 0, and below PLACE_LIMIT. */
	int line;    /* 0 in the three below, whose other texts are empty. */
	const char *label; /* "train.py:12" */
	const char *path;
	const char *function;
};

/* These stand in for a line. */
extern const struct place place_unknown;
extern const struct place place_backward;
extern const struct place place_other; /* No room was left for its own. */

/* `key` stands for the path and the line. The texts are copied. */
const struct place *places_add(uint64_t key, const char *path, int line,
			       const char *function);

const struct place *places_get(unsigned id);
