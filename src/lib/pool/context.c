/* The contexts that use a pool: its peers, and what a context's death means. */
#include <stdlib.h>

#include "base/clock.h"
#include "pool/types.h"

CUcontext
pool_context(struct pool *pool)
{
	pool_lock(pool);
	CUcontext context = pool->context;
	pool_unlock(pool);
	return context;
}

static CUresult
grant_locked(struct pool *pool, int device)
{
	size_t count = pool->vmm.access_count;
	CUresult result = vmm_add_device(&pool->vmm, device);
	if (result != CUDA_SUCCESS || pool->vmm.access_count == count)
		return result;
	LIST_FOR_EACH (link, &pool->va_ranges) {
		struct region *region = CONTAINER_OF(link, struct region, link);
		result = vmm_refresh_access(&pool->vmm, &region->va);
		if (result != CUDA_SUCCESS) {
			vmm_remove_device(&pool->vmm, device);
			break;
		}
	}
	return result;
}

static CUresult
add_peer_locked(struct pool *pool, int device, CUcontext context)
{
	CUcontext *peers = realloc(pool->peers,
				   (pool->peer_count + 1) * sizeof(CUcontext));
	if (!peers)
		return CUDA_ERROR_OUT_OF_MEMORY;
	pool->peers = peers;

	CUresult result = pool->vmm.page_bytes ? grant_locked(pool, device)
					       : CUDA_SUCCESS;
	for (size_t i = 0; i < pool->peer_count; i++)
		if (peers[i] == context)
			return result;
	if (result == CUDA_SUCCESS && context)
		peers[pool->peer_count++] = context;
	return result;
}

CUresult
pool_add_peer(struct pool *pool, int device, CUcontext context)
{
	pool_lock(pool);
	CUresult result = add_peer_locked(pool, device, context);
	pool_unlock(pool);
	return result;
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
	pool_describe(block, &dead);
	teardown->freed(&dead, teardown->argument);
	hash_remove(&teardown->pool->live, link);
	pool_put_locked(teardown->pool, block, NULL);
}

static void
forget_owner_locked(struct context_teardown *teardown)
{
	struct pool *pool = teardown->pool;
	hash_for_each(&pool->live, discard_block_locked, teardown);
	LIST_FOR_EACH (link, &pool->caches)
		stream_cache_retire_arena_locked(
			pool, CONTAINER_OF(link, struct stream_cache, in_pool),
			ARENA_DRIVER, UINT64_MAX);
	slab_purge_locked(pool);
	segment_forget_locked(pool);

	/* A reset frees the card, so the floor waits for the next request. */
	chunk_purge_vmm_locked(pool);
	pages_release_locked(pool, UINT64_MAX);
	pages_drop_empty_ranges_locked(pool);
	pool->has_floor_to_take = pool->floor_bytes > 0;
	pool->context = NULL;
}

void
pool_forget_context(struct pool *pool, CUcontext context,
		    void (*freed)(const struct pool_block *block,
				  void *argument),
		    void *argument)
{
	pool_lock(pool);
	for (size_t i = 0; i < pool->peer_count; i++)
		if (pool->peers[i] == context)
			pool->peers[i] = pool->peers[--pool->peer_count];

	while (pool->context == context && pool->unlocked_count > 0) {
		pool_unlock(pool);
		clock_sleep_us(100);
		pool_lock(pool);
	}

	LIST_FOR_EACH (link, &pool->caches) {
		struct stream_cache *cache =
			CONTAINER_OF(link, struct stream_cache, in_pool);
		if (cache->stream.context == context) {
			pool->activity++;
			stream_cache_discard_locked(pool, cache);
		}
	}
	pins_forget_context_locked(pool, context);
	if (pool->context == context) {
		pool->activity++;
		forget_owner_locked(
			&(struct context_teardown){pool, freed, argument});
	}
	pool_unlock(pool);
}
