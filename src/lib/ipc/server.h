/*
 * server.h: serves pooled blocks to other processes. A thread starts at the
 * first export, and keeps a block pinned while some reader has it open.
 */
#pragma once

#include "pool/pool.h"

/* `find` gives a device's pool, or NULL. It is the same in each call. */
CUresult server_make_handle(struct pool *(*find)(int device), int device,
			    const struct pool_block *block,
			    CUipcMemHandle *handle);

/* Whether a token's server is this process. */
bool server_is_own(uint64_t server);

bool server_can_export(int device, const struct pool_block *block);
