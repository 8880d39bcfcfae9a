/*
 * retry.h: makes room for a failing request, step by step, until it fits or
 * nothing is left to try. Every route does this:
 *
 *	struct retry retry = RETRY(device, &stream, size_bytes);
 *	do
 *		result = ...; // Out of memory must leave nothing changed.
 *	while (retry_after(&retry, result));
 */
#pragma once

#include "device/supply.h"
#include "reclaim/neighbours.h"

/* How a request gets at the free pages inside paged segments. */
enum cache_use {
	CACHE_BY_STEP,
	CACHE_EVICTS, /* Each try evicts what it lacks. */
	CACHE_SPARED, /* It is to fail instead. */
};

struct retry {
	struct device *device;
	struct stream_ref stream; /* Its context may be NULL. */
	uint64_t size_bytes;      /* 0 where only the driver knows. */
	bool uses_pages;          /* The vmm arena can move its pages to it. */
	enum cache_use cache_use;
	bool may_spill;     /* It must use pages. */
	bool prefers_spill; /* To the card's headroom. */
	/* For the next try. */
	bool is_retry;
	bool uses_headroom;
	bool spills;
	struct pool_waits *waits; /* NULL unless its stream can wait. */

	/* The rest is retry.c's own. */
	bool has_flushed;
	uint8_t spill_count;
	uint64_t spill_room_bytes;
	uint64_t unasked_bytes; /* What the neighbours may leave to a spill. */
	struct neighbour_request request;
	struct supply supply;
	uint64_t evictable_bytes;
	struct {
		int try_count;
		int trim_count;
		bool is_ending;
		uint64_t wanted_bytes;
		uint64_t lacking_bytes;         /* Of those, in this try. */
		struct device_snapshot *before; /* For the log, or NULL. */
	} round;
};

#define RETRY(device, stream, size)                                            \
	((struct retry){device, *(stream), .size_bytes = (size)})

/* Whether retry_after() has anything to do after a first try. */
static inline bool
retry_is_needed(const struct device *device, CUresult result)
{
	return result == CUDA_ERROR_OUT_OF_MEMORY ||
	       device->burst.awaits_recovery;
}

/* Takes the result of each try, and returns whether to try again. */
bool retry_after(struct retry *retry, CUresult result);
