/* What the pool knows about an address. */
#include "pool/block.h"
#include "pool/lookup.h"

/*
 * Where a block around the address would start. Only queries about the inside
 * of a block come here, so they walk and allocations keep no index.
 */
static uint64_t
start_around(const struct region *region, uint64_t address)
{
	struct range *range = region->first;
	while (address - range->start >= range->size_bytes)
		range = range->above;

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
	const struct region *region =
		block ? NULL : lookup_region_locked(pool, address);
	if (region)
		block = block_find_locked(pool, start_around(region, address));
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
	struct interval *interval =
		interval_set_find(&pool->regions.others, address);
	if (!interval)
		interval = interval_set_find(&pool->regions.chunks, address);
	const struct region *region =
		interval ? CONTAINER_OF(interval, struct region, interval)
			 : NULL;
	*extent = (struct pool_extent){0};
	if (region && region->kind != REGION_VA) {
		extent->start = interval->start;
		extent->size_bytes = interval->size_bytes;
	} else if (region) {
		struct span span =
			vmm_handle_span(&pool->pages.vmm, &region->va, address);
		extent->start = span.start;
		extent->handle =
			*vmm_page_at(&pool->pages.vmm, &region->va, address);
		extent->size_bytes = extent->handle ? span_bytes(span) : 0;
	}
	pool_unlock(pool);
	return extent->size_bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
