/*
 * view.h: second mappings of the vmm arena's pages.
 *
 * A view lines up pages that lie apart at their home addresses. A block in a
 * view owns the home ranges under it, which are its pieces. The view stays when
 * the block is freed, and serves again whenever enough of it is free.
 */
#pragma once

#include "pool/transfer.h"

/* Stands in a view's table for a page that the driver would not unmap. */
#define VIEW_UNKNOWN_HANDLE UINT64_MAX

/* And this for a page that is to be mapped again when its home has one. */
#define VIEW_SUSPENDED VMM_TAG_ASLEEP

struct view {
	/* Its link is in views.all, and it has no ranges. */
	struct region region;
	uint64_t size_bytes;   /* Of its extents. It has more addresses. */
	uint64_t mapped_bytes; /* Less than that once a page has gone. */
	uint64_t used_bytes;
	struct list blocks;
	/* Its blocks, their pending frees, and threads that are unmapping. */
	size_t user_count;
	unsigned unmapping_count; /* Of those threads. */
	unsigned repeat_count;    /* How often it was changed at this size. */
	size_t extent_count;
	struct span *extents; /* The home addresses of its pages, in order. */
};

struct piece {
	struct range *range;
	/* Where it was pending, or NULL. Only good while it is being taken. */
	struct stream_cache *cache;
};

/* From malloc(). After a pending free, it stands for the view's last use. */
struct view_block {
	struct block block; /* Its range's region is the view's. */
	struct list link;   /* In view.blocks, or a cache's view_uses. */
	size_t piece_count;
	struct piece pieces[];
};

static inline struct view *
view_of(struct region *region)
{
	return CONTAINER_OF(region, struct view, region);
}

static inline struct view *
view_of_link(struct list *link)
{
	return CONTAINER_OF(link, struct view, region.link);
}

static inline struct view_block *
view_block_of(struct block *block)
{
	return CONTAINER_OF(block, struct view_block, block);
}

static inline bool
view_is_whole(const struct view *view)
{
	return view->mapped_bytes == view->size_bytes;
}

/* Whether a new view is within the limits, once the unused ones have gone. */
bool views_can_make_room(const struct pool *pool, uint64_t size_bytes);

/*
 * Drops the unused views that have lost a page, and then the oldest, until one
 * of that size is within the limits.
 */
void views_prune_may_unlock(struct pool *pool, uint64_t size_bytes);

/*
 * Makes an unused view, or with NULL a new one, map just the pages under these
 * spans, which the caller has taken. Returns it, or NULL.
 */
struct view *view_map_may_unlock(struct pool *pool, struct view *view,
				 const struct span *spans, size_t count);

void view_add_block_locked(struct pool *pool, struct view *view,
			   struct view_block *block);

/* Its pieces have been freed into that cache, or with NULL, as ready. */
void view_remove_block_locked(struct pool *pool, struct view_block *block,
			      struct stream_cache *cache);

/* The cache's work is done, up to that epoch. */
void views_retire_locked(struct pool *pool, struct stream_cache *cache,
			 uint64_t epoch);

/* Takes pages that nothing uses out of every view. False if some are left. */
bool views_unmap_may_unlock(struct transfer *transfer, struct span home);

/* Where the block around an address starts, or 0. */
uint64_t view_start_around(struct view *view, uint64_t address);
