/* Setting a pool up, and counting the blocks of other routes. */
#include <stdlib.h>

#include "pool/block.h"

static void
arena_init(struct arena *arena, uint64_t page_bytes, uint64_t chunk_bytes)
{
	free_lists_init(&arena->ready, page_bytes);
	for (int i = 0; i < SLOT_CLASSES; i++)
		list_init(&arena->open_slabs[i]);
	arena->chunk_bytes = chunk_bytes;
}

struct pool *
pool_create(int device, struct budget *budget, bool defers_frees)
{
	struct pool *pool = calloc(1, sizeof(*pool));
	if (!pool)
		return NULL;
	object_pool_init(&pool->records, sizeof(struct block));
	pool->device = device;
	pool->budget = budget;
	pool->defers_frees = defers_frees;
	pool->walk_credit = VISIT_CREDIT_LIMIT;
	list_init(&pool->caches);
	list_init(&pool->cached);
	list_init(&pool->floor_segments);
	list_init(&pool->va_ranges);
	for (int i = 0; i < ARENA_COUNT; i++)
		arena_init(&pool->arenas[i], 0, 2 * MIB);
	return pool;
}

void
pool_destroy(struct pool *pool)
{
	stream_caches_drop_empty_locked(pool);
	pages_drop_empty_ranges_locked(pool);
	vmm_close(&pool->vmm);
	hash_clear(&pool->pins);
	hash_clear(&pool->live);
	hash_clear(&pool->caches_by_stream);
	object_pool_destroy(&pool->records);
	free(pool->peers);
	free(pool);
}

const char *
pool_open_vmm(struct pool *pool, uint64_t least_page_bytes)
{
	const char *obstacle =
		vmm_open(&pool->vmm, pool->device, least_page_bytes);
	if (obstacle) {
		vmm_close(&pool->vmm);
		return obstacle;
	}
	uint64_t page_bytes = pool->vmm.page_bytes;
	arena_init(&pool->arenas[ARENA_VMM], page_bytes, page_bytes);
	bins_init(&pool->unmapped, page_bytes, false);
	return NULL;
}

void
pool_mirror_to(struct pool *pool, struct state_counters *counters)
{
	pool->mirror = counters;
}

void
pool_set_floor(struct pool *pool, enum arena_kind arena, uint64_t bytes)
{
	pool->floor_arena = arena;
	pool->floor_bytes = round_down(bytes, pool->arenas[arena].chunk_bytes);
	pool->has_floor_to_take = pool->floor_bytes > 0;
}

uint64_t
pool_count_alloc(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	pool_lock(pool);
	pool->activity++;
	uint64_t serial = count_alloc_locked(pool, origin, size_bytes);
	pool_unlock(pool);
	return serial;
}

void
pool_count_free(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	pool_lock(pool);
	pool->activity++;
	count_free_locked(pool, origin, size_bytes);
	pool_unlock(pool);
}
