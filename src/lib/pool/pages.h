/* pages.h: creating, moving and releasing the pages of the vmm arena. */
#pragma once

#include "pool/types.h"

struct page_supply {
	uint64_t new_count;   /* How many pages to create; the rest move. */
	uint64_t host_count;  /* How many of those are of host memory. */
	bool may_move_more;   /* If that many cannot be created. */
	struct range *spared; /* A ready range to take no page from. */
	/* Another thread could fill the same holes. */
	bool keeps_lock;
	/* No other thread may take the cap's room first. */
	bool charges_at_once;
};

/* A hole of at least that size, in new addresses if need be; or NULL. */
struct range *pages_find_hole_locked(struct pool *pool, uint64_t size_bytes);

/* Puts pages behind holes that are in no bins: all of them, or none. */
CUresult pages_back_may_unlock(struct pool *pool, struct va_range *va,
			       const struct span *holes, size_t hole_count,
			       const struct page_supply *supply);

/* The same with one new handle, which only a paged segment may have. */
CUresult pages_back_as_one_locked(struct pool *pool, struct va_range *va,
				  struct span hole);

/* Unmaps and releases whole handles. The caller makes a hole of them. */
bool pages_discard_locked(struct pool *pool, struct va_range *va,
			  struct span span);

/*
 * The same, but the pages get these entries of page_copy.h, or with NULL, blank
 * ones. They are in no view.
 */
CUresult pages_put_to_sleep_locked(struct pool *pool, struct va_range *va,
				   struct span span,
				   const CUmemGenericAllocationHandle *copies);

/* Gives every mapped page the access that a new one gets. */
CUresult pages_refresh_access_locked(struct pool *pool);

/* Releases the ready pages that are spilled. */
void pages_release_spilled_may_unlock(struct pool *pool);

/*
 * These do that first. They return the other bytes given back, rounding the
 * request up to pages.
 */
uint64_t pages_release_may_unlock(struct pool *pool, uint64_t wanted_bytes);
uint64_t pages_release_locked(struct pool *pool, uint64_t wanted_bytes);
void pages_drop_empty_ranges_locked(struct pool *pool);
