/*
 * The cheapest way comes first: memory that is mapped already; new pages, while
 * the pool stays close to its peak of use; a changed view; a new view; and
 * moved pages.
 */
#include "pool/growth.h"

#include "pool/backing.h"
#include "pool/compact.h"
#include "pool/gather.h"
#include "pool/pages.h"
#include "pool/placement.h"
#include "pool/remap.h"

/* Growth that a view could avoid must be at least this share of the block. */
#define SAVING_DIVISOR 64

/* Other threads may take the pages that are added for a view. */
#define ROUND_LIMIT 4

#define NO_CHOICE UINT64_MAX

struct attempt {
	struct pool *pool;
	const struct pool_request *request;
	uint64_t missing_bytes; /* The new pages that it needs with no view. */
	bool has_room;          /* For those, beside the card's headroom. */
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

/* Returns the new pages that the choice lacks, or NO_CHOICE. */
static uint64_t
choose_remap(const struct attempt *attempt, struct runs *runs,
	     const struct view *view)
{
	uint64_t lacking_bytes =
		sub_saturating(round_up(runs->size_bytes, runs->page_bytes),
			       runs->whole_bytes);
	bool is_possible =
		lacking_bytes == 0
			? remap_choose(runs, view)
			: lacking_bytes < attempt->missing_bytes &&
				  backing_has_room(attempt->pool,
						   attempt->request,
						   lacking_bytes, false);
	return is_possible ? lacking_bytes : NO_CHOICE;
}

static uint64_t
choose_new_view(const struct attempt *attempt, struct runs *runs)
{
	uint64_t lacking_bytes =
		round_up(runs_choose_several(runs), runs->page_bytes);
	uint64_t least_saved_bytes =
		attempt->has_room ? runs->size_bytes / SAVING_DIVISOR : 0;
	return lacking_bytes + least_saved_bytes < attempt->missing_bytes
		       ? lacking_bytes
		       : NO_CHOICE;
}

/* With no block, `lacking_bytes` says what would give one, or is NO_CHOICE. */
static struct block *
map_view_may_unlock(const struct attempt *attempt, struct runs *runs,
		    uint64_t *lacking_bytes)
{
	struct pool *pool = attempt->pool;
	struct view *view = remap_find_view(pool, runs);
	*lacking_bytes = view ? choose_remap(attempt, runs, view) : NO_CHOICE;
	if (*lacking_bytes == NO_CHOICE &&
	    views_can_make_room(pool, runs->size_bytes)) {
		view = NULL;
		*lacking_bytes = choose_new_view(attempt, runs);
	}
	if (*lacking_bytes > 0)
		return NULL;
	*lacking_bytes = NO_CHOICE;
	return gather_by_mapping_may_unlock(pool, attempt->request, runs, view);
}

/* With a NULL `lacking_bytes`, it maps nothing. */
static struct block *
gather_may_unlock(const struct attempt *attempt, uint64_t *lacking_bytes)
{
	struct pool *pool = attempt->pool;
	struct runs runs;
	if (!runs_list_locked(pool, attempt->request, &runs))
		return NULL;
	struct block *block =
		gather_mapped_locked(pool, attempt->request, &runs);
	if (!block && lacking_bytes)
		block = map_view_may_unlock(attempt, &runs, lacking_bytes);
	runs_destroy(&runs);
	return block;
}

static bool
add_pages_may_unlock(const struct attempt *attempt, uint64_t bytes)
{
	struct pool *pool = attempt->pool;
	if (!backing_has_room(pool, attempt->request, bytes,
			      attempt->request->uses_headroom))
		return false;
	struct pass pass = {.pool = pool};
	compact_map_runs_may_unlock(&pass, bytes);
	return pass.has_changed;
}

static struct block *
take_by_mapping_may_unlock(struct attempt *attempt)
{
	attempt->has_room = backing_has_room(attempt->pool, attempt->request,
					     attempt->missing_bytes, false);
	if (may_just_grow(attempt))
		return NULL;
	for (int i = 0; i < ROUND_LIMIT; i++) {
		uint64_t lacking_bytes = NO_CHOICE;
		struct block *block =
			gather_may_unlock(attempt, &lacking_bytes);
		if (block || lacking_bytes == NO_CHOICE ||
		    !add_pages_may_unlock(attempt, lacking_bytes))
			return block;
	}
	return NULL;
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
	struct block *block = pool->views.count > 0 || request->waits
				      ? gather_may_unlock(&attempt, NULL)
				      : NULL;
	return block || pool->views.are_forbidden
		       ? block
		       : take_by_mapping_may_unlock(&attempt);
}

static CUresult
take_may_unlock(struct pool *pool, const struct pool_request *request,
		bool prefers_growth, struct block **block)
{
	/* A paged segment gives up its pages in place, so it has no view. */
	*block = prefers_growth || request->origin.cache == CACHE_PAGED
			 ? NULL
			 : gather_if_cheaper_may_unlock(pool, request);
	if (*block)
		return CUDA_SUCCESS;
	if (!object_pool_reserve(&pool->blocks.records, RECORDS_PER_STEP))
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct range *range;
	CUresult result = placement_take_large_may_unlock(
		pool, request, prefers_growth, &range);
	if (result == CUDA_SUCCESS)
		*block = block_of(range);
	return result;
}

CUresult
growth_take_may_unlock(struct pool *pool, const struct pool_request *request,
		       bool prefers_growth, struct block **block)
{
	struct pool_request without_waits = *request;
	without_waits.waits = NULL;
	CUresult result =
		take_may_unlock(pool, &without_waits, prefers_growth, block);
	if (result != CUDA_ERROR_OUT_OF_MEMORY || !request->waits)
		return result;
	*block = gather_if_cheaper_may_unlock(pool, request);
	return *block ? CUDA_SUCCESS : result;
}
