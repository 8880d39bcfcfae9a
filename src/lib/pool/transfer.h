/*
 * transfer.h: takes ready pages out of the pool, so that the driver can unmap
 * them while other threads use the pool. Start with {pool, pages}.
 */
#pragma once

#include "pool/types.h"

struct transfer {
	struct pool *pool;
	CUmemGenericAllocationHandle *pages; /* Gets those that are taken. */
	bool keeps_lock;
	bool takes_spilled; /* It takes no other pages. */
	uint64_t taken_count;
	uint64_t unmapped_count;
	struct range *first; /* The ranges that were taken, in order. */
	struct range *last;
};

/* Takes up to `count` more pages, out of views too, but none from `spared`. */
void transfer_take_may_unlock(struct transfer *transfer, uint64_t count,
			      const struct range *spared);

/* The caller's RECORDS_PER_STEP records stay reserved between these two. */
static inline void
transfer_unlock(struct transfer *transfer)
{
	struct object_pool *records = &transfer->pool->blocks.records;
	/* With no host memory, others would use up the caller's records. */
	transfer->keeps_lock |= !object_pool_reserve(records, RECORDS_PER_STEP);
	if (transfer->keeps_lock)
		return;
	records->kept_count += RECORDS_PER_STEP;
	pool_begin_transfer(transfer->pool);
}

static inline void
transfer_relock(struct transfer *transfer)
{
	if (transfer->keeps_lock)
		return;
	pool_end_transfer(transfer->pool);
	transfer->pool->blocks.records.kept_count -= RECORDS_PER_STEP;
}

/* Needs no lock. Returns whether all that were taken are unmapped. */
bool transfer_unmap(struct transfer *transfer);

/* Leaves holes where pages were unmapped, and makes the others ready again. */
void transfer_end_locked(struct transfer *transfer);
