/* Setting a pool up. */
#include <stdlib.h>

#include "pool/pages.h"
#include "pool/shard.h"
#include "pool/stream_cache.h"
#include "pool/view.h"

/* Threads lose time on shared cache lines only while the records are few. */
#define PADDED_BATCH_COUNT 16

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
	object_pool_init(&pool->blocks.records, sizeof(struct block));
	pool->blocks.records.padded_batch_count = PADDED_BATCH_COUNT;
	pool->device = device;
	pool->budget = budget;
	pool->defers_frees = defers_frees;
	list_init(&pool->streams.all);
	stream_caches_note_room_locked(pool, budget->total_bytes);
	list_init(&pool->segments.cached);
	list_init(&pool->segments.floor);
	list_init(&pool->pages.ranges);
	list_init(&pool->views.all);
	for (int i = 0; i < ARENA_COUNT; i++)
		arena_init(&pool->arenas[i], 0, 2 * MIB);
	layout_init(&pool->tensors.layout);
	return pool;
}

void
pool_destroy(struct pool *pool)
{
	shards_close_locked(pool, UINT64_MAX);
	LIST_FOR_EACH (link, &pool->streams.all)
		views_retire_locked(pool, cache_of(link), UINT64_MAX);
	stream_caches_drop_empty_locked(pool);
	pages_drop_empty_ranges_locked(pool);
	layout_destroy(&pool->tensors.layout);
	shards_destroy(pool);
	hash_clear(&pool->pins);
	hash_clear(&pool->unpooled);
	hash_clear(&pool->blocks.live);
	hash_clear(&pool->streams.by_stream);
	hash_clear(&pool->streams.by_id);
	object_pool_destroy(&pool->blocks.records);
	free(pool);
}

const char *
pool_open_vmm(struct pool *pool, uint64_t least_page_bytes)
{
	const char *obstacle =
		vmm_open(&pool->pages.vmm, pool->device, least_page_bytes);
	if (obstacle) {
		pool->pages.vmm.page_bytes = 0;
		return obstacle;
	}
	uint64_t page_bytes = pool_page_bytes(pool);
	arena_init(&pool->arenas[ARENA_VMM], page_bytes, page_bytes);
	bins_init(&pool->pages.unmapped, page_bytes, false);
	bins_init(&pool->paging.leftovers, page_bytes, false);
	return NULL;
}

void
pool_publish_to(struct pool *pool, struct state_counters *counters)
{
	pool->counters.published = counters;
}
