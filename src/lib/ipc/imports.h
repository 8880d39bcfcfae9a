/*
 * imports.h: the pooled blocks of other processes that this one has open. Every
 * function is thread-safe.
 */
#pragma once

#include "driver/peers.h"
#include "ipc/token.h"
#include "pool/pool.h"

/* A block that the context has open already is counted, as the driver does. */
CUresult imports_open(CUdeviceptr *address, const struct token *token,
		      unsigned flags);

/* What callers know of an open block. */
struct imported_block {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t id; /* Never repeats. */
	CUcontext context;
	bool is_mapped; /* Pages, rather than part of a chunk. */
};

/*
 * These two give POOL_NOT_MINE for an address outside what we have mapped, and
 * CUDA_ERROR_INVALID_VALUE for one that is inside but names no open block.
 */
CUresult imports_close(uint64_t address);
CUresult imports_find(uint64_t address, struct imported_block *block);

/* Lets a new peer reach the blocks that its owner has open. */
CUresult imports_grant_access(const struct peer *peer);

/* Call after a context's death, which closes its blocks. */
void imports_forget_context(CUcontext context);
