/* stock.h: which cards a trace fits under PyTorch's own allocator, by a model.
 */
#pragma once

#include "cli/trace/trace.h"

/*
 * A smaller card makes PyTorch flush sooner, which changes its later layout. So
 * a job may fit one card, and fail on a larger one.
 */
struct stock_cards {
	uint64_t smallest_bytes;
	uint64_t safe_bytes;      /* This one fits, and all that are larger. */
	uint64_t unflushed_bytes; /* What it holds if nothing makes it flush. */
};

/* All zeroes if no card of up to 1 EiB fits. */
struct stock_cards stock_find_cards(const struct trace *trace);
