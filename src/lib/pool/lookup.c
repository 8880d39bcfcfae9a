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

static struct region *
find(const struct interval_set *set, uint64_t address)
{
	struct interval *interval = interval_set_find(set, address);
	return interval ? CONTAINER_OF(interval, struct region, interval)
			: NULL;
}

struct region *
lookup_range_locked(const struct pool *pool, uint64_t address)
{
	return find(&pool->regions.others, address);
}

struct region *
lookup_region_locked(const struct pool *pool, uint64_t address)
{
	/* A vmm chunk lies inside a range, so chunks come first. */
	struct region *chunk = find(&pool->regions.chunks, address);
	return chunk ? chunk : lookup_range_locked(pool, address);
}
