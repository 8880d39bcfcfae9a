/*
 * The cheapest way comes first: memory that is mapped already; new pages, while
 * the pool stays close to its peak of use; a new view; and moved pages.
 */
#include "pool/growth.h"

#include "pool/backing.h"
#include "pool/compact.h"
#include "pool/gather.h"
#include "pool/pages.h"
#include "pool/placement.h"

/* Growth that a view could avoid must be at least this share of the block. */
#define SAVING_DIVISOR 64

/* Other threads may take the pages that are added for a view. */
#define ROUND_LIMIT 3

struct attempt {
	struct pool *pool;
	const struct pool_request *request;
	uint64_t missing_bytes; /* The new pages that it needs with no view. */
	bool has_room;          /* For those, beside the card's headroom. */
	uint64_t lacking_bytes; /* The new pages that a view needs. */
};

static bool
may_just_grow(const struct attempt *attempt)
{
	const struct pool *pool = attempt->pool;
	const struct arena *arena = &pool->arenas[ARENA_VMM];
	uint64_t size_bytes = attempt->request->size_bytes;
	uint64_t peak_bytes =
		max_u64(arena->peak_used_bytes, arena->used_bytes + size_bytes);
	return pool->floor.reserve_bytes > 0 ||
	       (attempt->has_room &&
		(size_bytes <= pool_page_bytes(pool) ||
		 arena->held_bytes + attempt->missing_bytes <=
			 pool_lean_bytes(peak_bytes)));
}

/* With no block, it says how many new pages would make a view worthwhile. */
static struct block *
try_view_may_unlock(struct attempt *attempt, struct runs *runs)
{
	struct pool *pool = attempt->pool;
	uint64_t lacking_bytes =
		round_up(runs_choose_several(runs), pool_page_bytes(pool));
	uint64_t least_saved_bytes =
		attempt->has_room ? runs->size_bytes / SAVING_DIVISOR : 0;
	if (lacking_bytes + least_saved_bytes >= attempt->missing_bytes)
		return NULL;
	attempt->lacking_bytes = lacking_bytes;
	return lacking_bytes == 0 ? gather_in_new_view_may_unlock(
					    pool, attempt->request, runs)
				  : NULL;
}

static struct block *
gather_may_unlock(struct attempt *attempt, bool may_build)
{
	struct pool *pool = attempt->pool;
	struct runs runs;
	attempt->lacking_bytes = 0;
	if (!runs_list_locked(pool, attempt->request, &runs))
		return NULL;
	struct block *block =
		gather_mapped_locked(pool, attempt->request, &runs);
	if (!block && may_build)
		block = try_view_may_unlock(attempt, &runs);
	runs_destroy(&runs);
	return block;
}

static bool
add_lacking_pages_may_unlock(const struct attempt *attempt)
{
	struct pool *pool = attempt->pool;
	uint64_t bytes = attempt->lacking_bytes;
	if (bytes == 0 || !backing_has_room(pool, attempt->request, bytes,
					    attempt->request->uses_headroom))
		return false;
	uint64_t growth_count = pool->growth_count;
	compact_map_runs_may_unlock(&(struct pass){.pool = pool}, bytes);
	return pool->growth_count != growth_count;
}

static struct block *
take_in_new_view_may_unlock(struct attempt *attempt)
{
	struct pool *pool = attempt->pool;
	const struct pool_request *request = attempt->request;
	attempt->has_room =
		backing_has_room(pool, request, attempt->missing_bytes, false);
	if (may_just_grow(attempt))
		return NULL;
	/* A view is no larger than the pool, unless that must grow anyway. */
	uint64_t view_bytes = min_u64(request->size_bytes,
				      pool->arenas[ARENA_VMM].held_bytes);
	if (view_bytes == 0 || !views_prune_may_unlock(pool, view_bytes))
		return NULL;
	struct block *block = gather_may_unlock(attempt, true);
	for (int i = 0;
	     !block && i < ROUND_LIMIT && add_lacking_pages_may_unlock(attempt);
	     i++)
		block = gather_may_unlock(attempt, true);
	return block;
}

static struct block *
gather_if_cheaper_may_unlock(struct pool *pool,
			     const struct pool_request *request)
{
	struct attempt attempt = {
		pool, request,
		.missing_bytes = placement_missing_bytes_locked(pool, request)};
	if (attempt.missing_bytes == 0)
		return NULL;
	struct block *block = pool->views.count > 0 || request->fence_depth > 0
				      ? gather_may_unlock(&attempt, false)
				      : NULL;
	return block || pool->views.are_forbidden
		       ? block
		       : take_in_new_view_may_unlock(&attempt);
}

CUresult
growth_take_may_unlock(struct pool *pool, const struct pool_request *request,
		       struct block **block)
{
	/* A paged segment gives up its pages where they lie, so it has no view.
	 */
	*block = request->origin.cache == CACHE_PAGED
			 ? NULL
			 : gather_if_cheaper_may_unlock(pool, request);
	if (*block)
		return CUDA_SUCCESS;
	if (!object_pool_reserve(&pool->blocks.records, RECORDS_PER_STEP))
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct range *range;
	CUresult result =
		placement_take_large_may_unlock(pool, request, &range);
	if (result == CUDA_SUCCESS)
		*block = block_of(range);
	return result;
}
