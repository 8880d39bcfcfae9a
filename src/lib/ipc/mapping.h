/*
 * mapping.h: another process's chunk or pages, made usable in this one. These
 * may wait for the exporter or inside the driver, so the caller holds no lock.
 */
#pragma once

#include "driver/context.h"
#include "ipc/client.h"

struct ipc_mapping {
	struct client_lease lease;
	uint64_t start; /* Of all that is mapped. */
	uint64_t size_bytes;
	uint64_t address; /* Of the block. */
	bool is_chunk;
	/* The sizes of the mappings, in address order. Not for a chunk. */
	uint64_t *piece_bytes;
	size_t piece_count;
};

/* `place` is the current one, and `flags` are those of cuIpcOpenMemHandle. */
CUresult ipc_mapping_open(struct ipc_mapping *mapping,
			  const struct token *token,
			  const struct stream_ref *stream, unsigned flags);

/* Lets another device use mapped pages. A chunk follows its context's peers. */
CUresult ipc_mapping_grant(const struct ipc_mapping *mapping, int device);

/* `context` is the one that opened it, or NULL if that has died. */
void ipc_mapping_close(struct ipc_mapping *mapping, CUcontext context);
