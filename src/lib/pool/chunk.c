/*
 * Chunks: the pages that slabs share, and in the driver arena also blocks of up
 * to 1 MiB. Keeping these apart stops one small survivor from pinning much.
 */
#include "pool/chunk.h"

#include <stdlib.h>

#include "pool/lookup.h"
#include "pool/placement.h"
#include "pool/segment.h"

static CUresult
new_vmm_chunk_may_unlock(struct pool *pool, const struct pool_request *request,
			 struct region **out)
{
	struct region *chunk = calloc(1, sizeof(*chunk));
	if (!chunk)
		return CUDA_ERROR_OUT_OF_MEMORY;
	CUresult result =
		placement_take_page_may_unlock(pool, request, &chunk->page);
	if (result != CUDA_SUCCESS) {
		free(chunk);
		return result;
	}

	chunk->kind = REGION_CHUNK;
	chunk->arena = ARENA_VMM;
	chunk->interval.start = chunk->page->start;
	chunk->interval.size_bytes = chunk->page->size_bytes;
	chunk->first =
		heap_add(&pool->blocks.records, chunk, chunk->interval.start,
			 chunk->interval.size_bytes);
	lookup_add_locked(pool, chunk);
	*out = chunk;
	return CUDA_SUCCESS;
}

CUresult
chunk_add_may_unlock(struct pool *pool, const struct pool_request *request)
{
	struct arena *arena = &pool->arenas[request->arena];
	struct region *chunk;
	CUresult result =
		request->arena == ARENA_VMM
			? new_vmm_chunk_may_unlock(pool, request, &chunk)
			: segment_new_region_may_unlock(
				  pool, request, REGION_CHUNK,
				  arena->chunk_bytes, &chunk);
	if (result == CUDA_SUCCESS)
		heap_free(&pool->blocks.records, chunk->first,
			  &arena->ready.medium, 0);
	return result;
}

bool
chunk_purge_vmm_locked(struct pool *pool)
{
	bool has_purged = false;
	for (struct region *chunk;
	     (chunk = chunk_find_empty_locked(pool, ARENA_VMM));) {
		bins_remove(chunk->first);
		object_pool_give(&pool->blocks.records, chunk->first);
		lookup_remove_locked(pool, chunk);
		heap_free(&pool->blocks.records, chunk->page, READY_PAGES(pool),
			  0);
		free(chunk);
		has_purged = true;
	}
	return has_purged;
}
