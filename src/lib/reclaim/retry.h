/*
 * retry.h: tries a request, and makes room for it step by step until it fits
 * or nothing is left to try. Every route goes through here.
 */
#pragma once

#include "device/device.h"

/* A route puts this first in a struct of its own. */
struct attempt {
	/* Out of memory must leave nothing changed. */
	CUresult (*run)(struct attempt *attempt);
	struct device *device;
	struct stream_ref place; /* Its context may be NULL. */
	uint64_t size_bytes;     /* 0 where only the driver knows. */
	bool uses_pages;         /* The vmm arena can move its pages to it. */
	/* Set by the ladder. */
	bool is_retry;
	bool is_last_try;
};

CUresult ladder_climb(struct attempt *attempt);

/*
 * The same in parts, for a route that makes its first try itself and builds an
 * attempt only if ladder_must_go_on(). Before it, a device that is not yet used
 * needs ladder_note_first_use().
 */
void ladder_note_first_use(struct device *device);
CUresult ladder_go_on(struct attempt *attempt, CUresult first_result);

static inline bool
ladder_must_go_on(const struct device *device, CUresult first_result)
{
	return first_result == CUDA_ERROR_OUT_OF_MEMORY ||
	       device->burst.awaits_recovery;
}

/* A framework has run out of steps of its own, and is raising an error. */
void ladder_note_error(struct device *device, enum framework framework,
		       uint64_t requested_bytes);
