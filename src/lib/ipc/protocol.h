/*
 * protocol.h: what a reader and an exporter say to each other. The exporter
 * only ever answers, so a slow reader cannot hold it up.
 */
#pragma once

#include "ipc/socket.h"
#include "ipc/token.h"

enum ipc_request_kind {
	IPC_OPEN,  /* Pins the block, and asks for its first extents. */
	IPC_MORE,  /* Asks for the extents from `from` on. */
	IPC_CLOSE, /* Drops the pin. It has no reply. */
};

struct ipc_request {
	uint64_t kind;
	uint64_t sequence; /* Tells the reply from one that came too late. */
	uint64_t lease_id; /* The reader's name for one pin. */
	uint64_t from;
	struct token token;
};

/* Addresses are the exporter's. */
struct ipc_reply {
	uint64_t sequence;
	uint64_t result; /* A CUresult. */
	/* The driver's units of memory that hold the block. */
	uint64_t start;
	uint64_t end;
	/* With no files the block is in this chunk; else in their pages. */
	CUipcMemHandle chunk;
	uint64_t file_bytes[CHANNEL_MAX_FILES];
};
