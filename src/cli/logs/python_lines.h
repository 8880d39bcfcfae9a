/* python_lines.h: the lines that POOL_STACKS=1 names in a record. */
#pragma once

#include <stdint.h>

#include "base/trend.h"

#define LINES_MAX_LISTED 8
#define LINES_MAX_INSIDE 3

struct python_frame {
	char line[128]; /* "train.py:12" */
	char function[64];
	uint64_t live_bytes;
};

struct python_line {
	struct python_frame frame;
	char path[512];
	uint64_t tensors;
	int inside_count; /* Library lines that it called. */
	struct python_frame inside[LINES_MAX_INSIDE];
	struct growth growth; /* Only of one that is growing. */
};

/* The largest comes first. */
struct line_list {
	int count;
	struct python_line lines[LINES_MAX_LISTED];
};

struct python_lines {
	struct line_list at_peak;
	struct line_list now;
	struct line_list growing;
	char asked_by[128]; /* In a refusal, or empty. */
};
