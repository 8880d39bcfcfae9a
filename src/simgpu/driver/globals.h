/* globals.h: a module's variables. XLA copies its constants into them. */
#pragma once

#include "calls.h"

struct global {
	struct global *next;
	uint64_t size;
	CUdeviceptr address; /* 0 until it is asked for. */
	char name[];
};

/* The variables of a cubin. Any other image has none. */
struct global *globals_read(const void *image);

/* A variable gets its block, in the current context, when first asked for. */
CUresult globals_find(struct global *globals, const char *name,
		      CUdeviceptr *address, size_t *size);

/* The blocks end with their context, so only an unload has them to free. */
void globals_free(struct global *globals, bool with_blocks);
