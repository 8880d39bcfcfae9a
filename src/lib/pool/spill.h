/*
 * spill.h: host pages in place of the card's, and the way back.
 *
 * A request gets them only if it is marked so. From then on a spilled page is
 * mapped, moved and aliased as any other, but it is not charged, never sleeps,
 * and cannot be exported.
 */
#pragma once

#include "pool/sleep.h"

/*
 * Call it once, after pool_open_vmm(). Returns NULL, or why the device cannot
 * spill. `is_checked` says that vrampool doctor has seen host pages work.
 */
const char *pool_allow_spill(struct pool *pool, uint64_t limit_bytes,
			     bool is_checked);

/* It is 0 if the device does not spill. */
uint64_t pool_spill_limit_bytes(struct pool *pool);

/* What a request could have from the host, after a wait for the device. */
uint64_t pool_spill_room_bytes(struct pool *pool);

/* Whether that is enough. If the host is in the way, it says so once. */
bool pool_can_spill(struct pool *pool, uint64_t bytes);

/* Whether it has spilled already, and would sooner go on than use the headroom.
 */
bool pool_prefers_spill(struct pool *pool, uint64_t size_bytes);

/* It rises whenever more is spilled. */
uint64_t pool_spill_count(struct pool *pool);

/* Releases the spilled pages that are free. It does not wait for the device. */
void pool_release_spilled(struct pool *pool);

/*
 * As pool_get_stock(), but with host pages for what the card or the group
 * lacks, which is at least `lacking_bytes`.
 */
CUresult pool_get_stock_with_spill(struct pool *pool, uint64_t lacking_bytes,
				   struct pool_stock *stock);

/*
 * How much could come back, into our ready pages' room too, while the card
 * keeps that much free. It is 0 while a neighbour waits for room.
 */
uint64_t pool_unspill_room_bytes(struct pool *pool, uint64_t kept_bytes);

/* Pages of the card for pool_unspill(), within the cap: all, or none. */
CUresult pool_get_card_stock(struct pool *pool, uint64_t bytes,
			     struct pool_stock *stock);

/* The spilled pages under the live block that starts at an address. */
uint64_t pool_spilled_bytes_at(struct pool *pool, uint64_t address);

/*
 * Moves spilled pages to those of the stock, until either runs out or `goes_on`
 * says so: those under one block, or with an address of 0, any. The caller
 * keeps all work and all requests away, and holds the background lock.
 *
 * No failure loses a byte. One that leaves a page unusable puts the pool to
 * sleep, and pool_wake() then mends it.
 */
CUresult pool_unspill(struct pool *pool, uint64_t address,
		      struct pool_stock *stock, bool (*goes_on)(void));
