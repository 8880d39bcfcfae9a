/* gauge.h: a byte count with the high-water mark that CUDA reports for it. */
#pragma once

#include "calls.h"

struct gauge {
	uint64_t bytes;
	uint64_t high_bytes;
};

static inline void
gauge_add(struct gauge *gauge, uint64_t bytes)
{
	gauge->bytes += bytes;
	gauge->high_bytes = larger(gauge->high_bytes, gauge->bytes);
}

/* The job may only write 0 to a mark, which restarts it from the present. */
static inline CUresult
gauge_reset_high(struct gauge *gauge, const void *value)
{
	if (*(const cuuint64_t *)value)
		return CUDA_ERROR_INVALID_VALUE;
	gauge->high_bytes = gauge->bytes;
	return CUDA_SUCCESS;
}
