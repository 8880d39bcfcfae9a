/* What a context's death means for a pool. */
#include "base/clock.h"
#include "pool/block.h"
#include "pool/chunk.h"
#include "pool/evict.h"
#include "pool/floor.h"
#include "pool/free.h"
#include "pool/pages.h"
#include "pool/pin.h"
#include "pool/segment.h"
#include "pool/slab.h"
#include "pool/stream_cache.h"

CUcontext
pool_context(struct pool *pool)
{
	pool_lock(pool);
	CUcontext context = pool->context;
	pool_unlock(pool);
	return context;
}

struct context_teardown {
	struct pool *pool;
	void (*freed)(const struct pool_block *block, void *argument);
	void *argument;
};

/* Stream-ordered blocks outlive their context, as the driver's do. */
static void
discard_block_locked(struct hash_link *link, void *argument)
{
	struct context_teardown *teardown = argument;
	struct block *block = block_of_link(link);
	if (block->is_ordered)
		return;
	struct pool_block dead;
	block_describe(block, &dead);
	teardown->freed(&dead, teardown->argument);
	hash_remove(&teardown->pool->blocks.live, link);
	free_block_locked(teardown->pool, block, NULL);
}

static void
forget_owner_locked(struct context_teardown *teardown)
{
	struct pool *pool = teardown->pool;
	hash_for_each(&pool->blocks.live, discard_block_locked, teardown);
	pool->paging.fenced = pool->paging.clock;
	evict_leftovers_locked(pool);
	LIST_FOR_EACH (link, &pool->streams.all)
		stream_cache_retire_arena_locked(pool, cache_of(link),
						 ARENA_DRIVER, UINT64_MAX);
	slab_purge_locked(pool);
	segment_forget_locked(pool);

	/* A reset frees the card, so the floor waits for the next request. */
	chunk_purge_vmm_locked(pool);
	pages_release_locked(pool, UINT64_MAX);
	pages_drop_empty_ranges_locked(pool);
	floor_reset_locked(pool);
	pool->context = NULL;
}

void
pool_forget_context(struct pool *pool, CUcontext context,
		    void (*freed)(const struct pool_block *block,
				  void *argument),
		    void *argument)
{
	pool_lock(pool);
	struct backoff backoff = {.limit_ms = UINT64_MAX};
	while (pool->context == context && pool->unlocked_count > 0) {
		pool_unlock(pool);
		backoff_sleep(&backoff);
		pool_lock(pool);
	}

	LIST_FOR_EACH (link, &pool->streams.all) {
		struct stream_cache *cache = cache_of(link);
		if (cache->stream.context == context) {
			block_note_activity_locked(pool);
			stream_cache_discard_locked(pool, cache);
		}
	}
	pins_forget_context_locked(pool, context);
	if (pool->context == context) {
		block_note_activity_locked(pool);
		forget_owner_locked(
			&(struct context_teardown){pool, freed, argument});
	}
	pool_unlock(pool);
}
