/*
 * host_pages.h: pages of host memory that stand in for the card's, within
 * POOL_SPILL and the host's limits. Nothing here needs the lock.
 */
#pragma once

#include "pool/types.h"

/* What could still be created, in whole pages. */
uint64_t host_pages_room_bytes(struct pool *pool);

/* Says once why the host cannot give that much, if POOL_SPILL would allow it.
 */
void host_pages_explain(struct pool *pool, uint64_t bytes);

/*
 * How much is to spill: 0 if the room is under `least_bytes`. The job goes on
 * to load kernels, so `wanted_bytes` is what leaves the card its headroom.
 */
static inline uint64_t
host_pages_share_bytes(uint64_t least_bytes, uint64_t wanted_bytes,
		       uint64_t room_bytes)
{
	return least_bytes <= room_bytes ? min_u64(wanted_bytes, room_bytes)
					 : 0;
}

/* Creates all of them, or none. Any failure is out of memory. */
CUresult host_pages_create(struct pool *pool,
			   CUmemGenericAllocationHandle *entries,
			   uint64_t count);

/* Call when new ones are in use. It warns the first time. */
void host_pages_note_use(struct pool *pool);

/* For one that is unmapped. */
void host_page_release(struct pool *pool, CUmemGenericAllocationHandle entry);
