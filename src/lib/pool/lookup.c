/* From any address to the live block around it. */
#include "pool/types.h"

static struct region *
region_around(const struct pool *pool, uint64_t address)
{
	/* A vmm chunk lies inside a space, so chunks come first. */
	struct interval *interval = interval_set_find(&pool->chunks, address);
	if (!interval)
		interval = interval_set_find(&pool->regions, address);
	return interval ? CONTAINER_OF(interval, struct region, interval)
			: NULL;
}

bool
lookup_owns_locked(const struct pool *pool, uint64_t address)
{
	return region_around(pool, address) != NULL;
}

bool
pool_owns(struct pool *pool, uint64_t address)
{
	pool_lock(pool);
	bool owns = lookup_owns_locked(pool, address);
	pool_unlock(pool);
	return owns;
}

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
pool_find(struct pool *pool, uint64_t address, struct pool_block *block)
{
	CUresult result = CUDA_SUCCESS;
	pool_lock(pool);
	struct hash_link *link = hash_find(&pool->live, address);
	if (!link) {
		const struct region *region = region_around(pool, address);
		if (region)
			link = hash_find(&pool->live,
					 start_around(region, address));
		if (!link)
			result = region ? CUDA_ERROR_INVALID_VALUE
					: POOL_NOT_MINE;
	}
	if (link)
		pool_describe(block_of_link(link), block);
	pool_unlock(pool);
	return result;
}

void
pool_mark_exported(struct pool *pool, uint64_t address)
{
	pool_lock(pool);
	struct hash_link *link = hash_find(&pool->live, address);
	if (link)
		block_of_link(link)->is_exported = true;
	pool_unlock(pool);
}
