/*
 * ipc.h: queries about a pooled block describe the caller's allocation,
 * not the chunk or the pages behind it.
 */
#pragma once

#include "pool/pool.h"
#include "ipc/imports.h"

/* What the driver would know of the block, had it made it. */
struct pointer_facts {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t id;
	CUcontext context;  /* NULL for a stream-ordered block. */
	int ordered_device; /* For a stream-ordered block; else -1. */
	bool is_mapped;     /* To the driver, it is mapped pages. */
	bool can_export;
};

void pointers_describe_own(int device, struct pool *pool,
			   const struct pool_block *block,
			   struct pointer_facts *facts);
void pointers_describe_imported(const struct imported_block *block,
				struct pointer_facts *facts);

/* Overwrites the driver's answer in `value` where it would mislead. */
void pointers_correct(const struct pointer_facts *facts,
		      CUpointer_attribute attribute, void *value);
