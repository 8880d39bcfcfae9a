/* What the pool knows about an address. */
#include <stdlib.h>

#include "pool/block.h"
#include "pool/lookup.h"
#include "pool/view.h"

/* Reserved addresses get one hint for this many. */
#define HINT_BYTES (16 * MIB)

/* The nearest hint that still names a live block at or below the address. */
static struct range *
walk_start_locked(struct pool *pool, struct region *region, uint64_t address)
{
	if (!region->hints)
		region->hints =
			calloc(region->interval.size_bytes / HINT_BYTES + 1,
			       sizeof(*region->hints));
	size_t count = (address - region->interval.start) / HINT_BYTES + 1;
	for (size_t i = region->hints ? count : 0; i-- > 0;) {
		uint64_t hint = region->hints[i];
		if (hint == 0 || hint > address)
			continue;
		struct block *block = block_find_locked(pool, hint);
		if (block && block->tier == TIER_LARGE)
			return &block->range;
		region->hints[i] = 0;
	}
	return region->first;
}

/*
 * Only queries about the inside of a block come here. So allocations keep no
 * index: a query walks, and leaves hints that keep the next walks short.
 */
static struct range *
range_at_locked(struct pool *pool, struct region *region, uint64_t address)
{
	struct range *range = region->kind == REGION_VA
				      ? walk_start_locked(pool, region, address)
				      : region->first;
	for (;; range = range->above) {
		bool is_found = address - range->start < range->size_bytes;
		uint64_t at = is_found ? address : range->start;
		if (region->hints && !range->bins)
			region->hints[(at - region->interval.start) /
				      HINT_BYTES] = range->start;
		if (is_found)
			return range;
	}
}

/* Where a block around the address would start. */
static uint64_t
start_around_locked(struct pool *pool, struct region *region, uint64_t address)
{
	if (region->kind == REGION_VIEW)
		return view_start_around(view_of(region), address);
	struct range *range = range_at_locked(pool, region, address);
	const struct block *block = block_of(range);
	if (region->kind != REGION_CHUNK || range->bins ||
	    block->tier != TIER_SLAB)
		return range->start;
	return address - (address - range->start) % block->slab->slot_bytes;
}

CUresult
pool_find(struct pool *pool, uint64_t address, struct pool_block *out)
{
	pool_lock(pool);
	const struct block *block = block_find_locked(pool, address);
	struct region *region =
		block ? NULL : lookup_region_locked(pool, address);
	if (region)
		block = block_find_locked(
			pool, start_around_locked(pool, region, address));
	if (block)
		block_describe(block, out);
	pool_unlock(pool);
	return block    ? CUDA_SUCCESS
	       : region ? CUDA_ERROR_INVALID_VALUE
			: POOL_NOT_MINE;
}

CUresult
pool_extent_at(struct pool *pool, uint64_t address, struct pool_extent *extent)
{
	pool_lock(pool);
	const struct region *region = lookup_range_locked(pool, address);
	if (!region)
		region = lookup_region_locked(pool, address);
	*extent = (struct pool_extent){0};
	if (region && !region->va.pages) {
		extent->start = region->interval.start;
		extent->size_bytes = region->interval.size_bytes;
	} else if (region) {
		struct span span =
			vmm_handle_span(&pool->pages.vmm, &region->va, address);
		extent->start = span.start;
		extent->handle =
			*vmm_page_at(&pool->pages.vmm, &region->va, address);
		extent->size_bytes =
			vmm_is_on_card(extent->handle) ? span_bytes(span) : 0;
	}
	pool_unlock(pool);
	return extent->size_bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
