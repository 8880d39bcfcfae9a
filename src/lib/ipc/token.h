/*
 * token.h: what an IPC handle holds for a block that the driver cannot name,
 * because it is part of a chunk or made of mapped pages.
 */
#pragma once

#include "driver/driver.h"

/* One block always has the same token, since callers compare handles. */
struct token {
	uint64_t server; /* Names the exporter's socket. */
	uint64_t secret; /* Unlike that name, it is not listed in /proc. */
	uint64_t address;
	uint64_t size_bytes;
	uint64_t serial;
	int32_t device; /* The exporter's ordinal. */
	uint32_t version;
};

#define TOKEN_VERSION 1

enum token_verdict {
	TOKEN_VALID,
	TOKEN_FOREIGN, /* Not ours: perhaps the driver's own. */
	TOKEN_DAMAGED, /* Ours, but altered or from another release. */
};

void token_encode(const struct token *token, CUipcMemHandle *handle);
enum token_verdict token_decode(const CUipcMemHandle *handle,
				struct token *token);
