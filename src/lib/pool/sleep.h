/*
 * sleep.h: moves a pool's live pages to the host, and back to the same
 * addresses.
 *
 * From pool_begin_sleep() until pool_wake() has succeeded, the caller keeps all
 * work and all requests away. Frees may go on, and a sleeping page that is
 * released loses its copy. One thread at a time sleeps or wakes a pool.
 *
 * Each page has one copy that counts. The old one goes only when the new one is
 * complete, so any step may fail or be repeated.
 */
#pragma once

#include "pool/pool.h"

/* What is moved under one hold of the pool's lock, or one large handle. */
#define SLEEP_BATCH_BYTES (64 * MIB)

/* The floor counts as 0 from now on. */
void pool_begin_sleep(struct pool *pool);
bool pool_is_asleep(struct pool *pool);

struct pool_sleep_result {
	uint64_t moved_bytes;
	CUresult failure;          /* Of the driver's call that stopped it. */
	const char *host_obstacle; /* Or why the host has no more room. */
	bool was_interrupted;
	bool has_failed_round_trip;
};

/* Before a first page moves, its route is tried. A failure lasts. No lock. */
bool pool_has_failed_round_trip(const struct pool *pool);

/* Stops once `wanted_bytes` have moved, or when `goes_on` says so. */
void pool_sleep(struct pool *pool, uint64_t wanted_bytes, bool (*goes_on)(void),
		struct pool_sleep_result *result);

/* The vmm arena's memory on the card. */
struct pool_movable {
	uint64_t bytes;        /* What a sleep would move or release. */
	uint64_t shared_bytes; /* What stays, since others may hold it. */
};

/* It visits every page and every live block. */
struct pool_movable pool_read_movable(struct pool *pool);

/* New pages for the sleeping ones, any spilled ones last. It starts zeroed. */
struct pool_stock {
	CUmemGenericAllocationHandle *pages;
	size_t count;
	size_t used_count;
};

/* Gets all of them, or none. */
CUresult pool_get_stock(struct pool *pool, struct pool_stock *stock);

/* After a failure the pool is still asleep, though some pages may be back. */
CUresult pool_wake(struct pool *pool, struct pool_stock *stock);

/* Releases the pages that were not used. */
void pool_drop_stock(struct pool *pool, struct pool_stock *stock);
