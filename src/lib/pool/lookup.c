#include "pool/lookup.h"

static struct interval_set *
set_of(struct pool *pool, const struct region *region)
{
	return region->kind == REGION_CHUNK ? &pool->regions.chunks
					    : &pool->regions.others;
}

void
lookup_add_locked(struct pool *pool, struct region *region)
{
	interval_set_insert(set_of(pool, region), &region->interval);
	if (region->kind == REGION_CHUNK)
		pool->arenas[region->arena].chunk_count++;
}

void
lookup_remove_locked(struct pool *pool, struct region *region)
{
	interval_set_remove(set_of(pool, region), &region->interval);
	if (region->kind == REGION_CHUNK)
		pool->arenas[region->arena].chunk_count--;
}

struct region *
lookup_region_locked(const struct pool *pool, uint64_t address)
{
	/* A vmm chunk lies inside a range, so chunks come first. */
	struct interval *interval =
		interval_set_find(&pool->regions.chunks, address);
	if (!interval)
		interval = interval_set_find(&pool->regions.others, address);
	return interval ? CONTAINER_OF(interval, struct region, interval)
			: NULL;
}
