/*
 * server.h: serves pooled blocks to other processes. A thread starts at the
 * first export, and keeps a block pinned while some reader has it open.
 */
#pragma once

#include "pool/pool.h"

/* What that thread needs from the process. */
struct export_host {
	struct pool *(*find_pool)(int device); /* NULL for an unknown one. */
	/* Keeps contexts from ending until leave(). False during exit. */
	bool (*enter)(void);
	void (*leave)(void);
};

/* `given` is the same in each call, and lasts as long as the process. */
CUresult server_make_handle(const struct export_host *given, int device,
			    const struct pool_block *block,
			    CUipcMemHandle *handle);

/* Whether a token's server is this process. */
bool server_is_own(uint64_t server);
