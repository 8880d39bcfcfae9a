/*
 * passthrough.h: an allocation that the driver serves. Each try is charged,
 * made and committed, and the one that succeeds is recorded:
 *
 *	struct passthrough call = {route, size_bytes, .address = address};
 *	while (passthrough_next(&call))
 *		call.result = driver.mem_alloc(&call.key, size_bytes);
 *	return call.result;
 */
#pragma once

#include "device/mempools.h"
#include "device/unpooled.h"
#include "reclaim/retry.h"

struct passthrough {
	enum route route;
	/* A try may correct it. With 0, the call is made once, uncounted. */
	uint64_t size_bytes;
	CUdeviceptr *address; /* If not NULL, it gets the key on success. */
	/* Both or neither: the CUDA pool to charge, and the call's stream. */
	struct mempool *mempool;
	const struct stream_ref *stream;
	enum cache_kind cache;
	/* Set by each try. */
	CUresult result;
	CUdeviceptr key; /* An address, or an array's handle. */

	/* The rest is passthrough.c's own. */
	bool has_begun;
	bool has_claim;
	bool is_reuse; /* Of memory that its CUDA pool had already. */
	uint64_t reserved_bytes;
	struct retry retry;
};

/* Whether to make a try. After false, `result` is the job's answer. */
bool passthrough_next(struct passthrough *call);

/* Frees in the order of a stream, or as cuMemFree does if that is NULL. */
CUresult passthrough_free(CUdeviceptr address, const struct stream_ref *stream);
