/*
 * unpooled.h: blocks and arrays that the driver serves and we only count.
 *
 * A record leaves its table before the driver frees it, because another thread
 * may get the same address at once.
 */
#pragma once

#include "base/hash.h"
#include "device/events.h"

enum unpooled_kind {
	UNPOOLED_BLOCK, /* Keyed by address. */
	UNPOOLED_ARRAY, /* Keyed by handle. */
};

struct unpooled_block {
	struct hash_link link;
	enum unpooled_kind kind;
	struct allocation allocation;
	struct device *device;
	CUcontext context;       /* The one that it dies with, or NULL. */
	struct mempool *mempool; /* The one that is charged for it, or NULL. */
	uint64_t charged_bytes;
};

/* Counts and stores a filled record, which came from malloc(). */
void unpooled_add(struct unpooled_block *record, uint64_t key,
		  const struct stream_ref *stream);

/* Gives NULL for an unknown key. Follow it with unpooled_finish_free(). */
struct unpooled_block *unpooled_take(enum unpooled_kind kind, uint64_t key);
void unpooled_finish_free(struct unpooled_block *record, CUresult result,
			  const struct stream_ref *stream);

void unpooled_forget_context(CUcontext context);
