/*
 * unpooled.h: blocks and arrays that the driver serves and we only count.
 *
 * Each device has a table of records. Its pool's lock guards that and the
 * counters, so one hold does for both. A record leaves its table before the
 * driver frees it, because another thread may get the same address at once.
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

/*
 * Sets a record aside before the driver is called, so that nothing can fail
 * after it. False without host memory. End the claim by one of the next two.
 */
bool unpooled_claim(struct device *device);
void unpooled_drop_claim(struct device *device);

/*
 * Counts a block and stores a copy of `block`. If its device has a record with
 * that key, the last owner went unseen, and it is counted as freed.
 */
void unpooled_add(const struct unpooled_block *block, uint64_t key,
		  const struct stream_ref *stream);

/* The same for any device's record, where the key may have been another's. */
void unpooled_forget(enum unpooled_kind kind, uint64_t key);

/* Gives NULL for an unknown key. Follow it with unpooled_finish_free(). */
struct unpooled_block *unpooled_take(enum unpooled_kind kind, uint64_t key);
void unpooled_finish_free(struct unpooled_block *record, CUresult result,
			  const struct stream_ref *stream);

/*
 * Frees a block of the device's CUDA pools in stream order, with one lock. If
 * the device has no such block, it does nothing and gives POOL_NOT_MINE.
 *
 * The block counts as freed while the driver is called, and is restored if that
 * fails. So this is not for a call that is likely to fail, or that may wait.
 */
CUresult unpooled_free_ordered(struct device *device, uint64_t address,
			       const struct stream_ref *stream);

void unpooled_forget_context(CUcontext context);
