/*
 * Where the vmm arena puts a block that no single free range fits: over a
 * window of free ranges and holes, chosen to need the fewest pages mapped.
 */
#include "pool/placement.h"

#include "pool/floor.h"
#include "pool/pages.h"
#include "pool/reserve.h"

/* These keep the search to constant time. */
#define ANCHOR_LIMIT 8 /* The largest ranges of a set that are tried. */
#define REACH_LIMIT 12 /* The neighbours looked at on each side. */
#define PIECE_LIMIT (2 * REACH_LIMIT + 1)

struct search {
	struct pool *pool;
	const struct bins *own; /* The requesting stream's, or NULL. */
	uint64_t size_bytes;
	/* The best window so far. `first` is the range that it starts in. */
	struct range *first;
	uint64_t start;
	uint64_t missing_bytes;
};

static bool
is_usable(const struct search *search, const struct range *range)
{
	return range && range->bins &&
	       (range->bins == search->own ||
		range->bins == &search->pool->pages.unmapped ||
		range->bins == READY_PAGES(search->pool));
}

static uint64_t
end_of(const struct range *range)
{
	return range->start + range->size_bytes;
}

/* The part of a range that a window takes. Holes go by whole pages. */
static void
overlap(const struct search *search, const struct range *range,
	uint64_t window_start, uint64_t *start, uint64_t *end)
{
	*start = max_u64(range->start, window_start);
	*end = min_u64(end_of(range), window_start + search->size_bytes);
	if (!range->bins->is_backed) {
		*start = round_down(*start, range->bins->page_bytes);
		*end = round_up(*end, range->bins->page_bytes);
	}
}

static void
try_window(struct search *search, struct range *lowest, uint64_t window_start)
{
	struct range *first = lowest;
	while (end_of(first) <= window_start)
		first = first->above;

	uint64_t missing_bytes = 0;
	for (const struct range *range = first;
	     range && range->start < window_start + search->size_bytes;
	     range = range->above) {
		uint64_t start;
		uint64_t end;
		overlap(search, range, window_start, &start, &end);
		missing_bytes += range->bins->is_backed ? 0 : end - start;
	}
	if (!search->first || missing_bytes < search->missing_bytes) {
		search->first = first;
		search->start = window_start;
		search->missing_bytes = missing_bytes;
	}
}

static void
try_around(struct search *search, struct range *anchor)
{
	struct range *lowest = anchor;
	struct range *highest = anchor;
	for (int i = 0; i < REACH_LIMIT; i++) {
		if (is_usable(search, lowest->below))
			lowest = lowest->below;
		if (is_usable(search, highest->above))
			highest = highest->above;
	}
	if (end_of(highest) - lowest->start < search->size_bytes)
		return;

	/* On a tie the run's start wins, where a block shares a live page. */
	uint64_t last_start = end_of(highest) - search->size_bytes;
	try_window(search, lowest, lowest->start);
	try_window(search, lowest, min_u64(anchor->start, last_start));
	try_window(search, lowest,
		   max_u64(sub_saturating(end_of(anchor), search->size_bytes),
			   lowest->start));
}

static void
try_largest(struct search *search, const struct bins *bins)
{
	struct range *anchor = bins ? bins_top(bins) : NULL;
	for (int i = 0; anchor && i < ANCHOR_LIMIT; i++) {
		try_around(search, anchor);
		anchor = bins_smaller(anchor);
	}
}

/* New pages are preferred to moved ones, which a later request may miss. */
static CUresult
plan_supply_locked(struct pool *pool, const struct pool_request *request,
		   uint64_t missing_bytes, struct page_supply *supply)
{
	*supply = (struct page_supply){.may_move_more = true};
	if (missing_bytes == 0)
		return CUDA_SUCCESS;
	/* A reserve is traded only for a request that can fit. */
	if (missing_bytes <= pool->floor.reserve_bytes +
				     budget_available_bytes(pool->budget) +
				     READY_PAGES(pool)->releasable_bytes)
		for (uint64_t bytes = 0, traded_bytes = 1;
		     bytes < missing_bytes && traded_bytes > 0;
		     bytes += traded_bytes)
			traded_bytes = reserve_release_one_locked(pool);

	uint64_t card_free_bytes;
	CUresult result =
		context_card_free(request->stream.context, &card_free_bytes);
	if (result != CUDA_SUCCESS)
		return result;

	uint64_t page_bytes = pool_page_bytes(pool);
	uint64_t available_bytes = budget_available_bytes(pool->budget);
	uint64_t easy_bytes =
		round_down(min_u64(available_bytes,
				   sub_saturating(card_free_bytes,
						  pool_headroom_bytes(pool))),
			   page_bytes);
	uint64_t moved_bytes =
		min_u64(READY_PAGES(pool)->releasable_bytes,
			sub_saturating(missing_bytes, easy_bytes));
	uint64_t new_bytes = missing_bytes - moved_bytes;
	if (new_bytes > (request->is_last_try
				 ? min_u64(available_bytes, card_free_bytes)
				 : easy_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	supply->new_count = new_bytes / page_bytes;
	return CUDA_SUCCESS;
}

/* The window is taken first, so that no page is moved out of it. */
static CUresult
fill_window_locked(const struct search *search,
		   const struct pool_request *request, struct range **out)
{
	struct pool *pool = search->pool;
	struct object_pool *records = &pool->blocks.records;
	struct range *pieces[PIECE_LIMIT];
	struct bins *origins[PIECE_LIMIT];
	struct range *holes[PIECE_LIMIT];
	size_t piece_count = 0;
	size_t hole_count = 0;
	uint64_t window_end = search->start + search->size_bytes;
	struct range *range = search->first;
	uint64_t end;
	do {
		uint64_t start;
		overlap(search, range, search->start, &start, &end);
		origins[piece_count] = range->bins;
		range = heap_carve(records, range, start, end - start);
		if (origins[piece_count] == &pool->pages.unmapped)
			holes[hole_count++] = range;
		pieces[piece_count++] = range;
		range = range->above;
	} while (end < window_end);

	uint64_t reserve_bytes = pool->floor.reserve_bytes;
	struct page_supply supply;
	CUresult result = plan_supply_locked(pool, request,
					     search->missing_bytes, &supply);
	if (result == CUDA_SUCCESS)
		result = pages_back_locked(pool, holes, hole_count, &supply);
	if (result != CUDA_SUCCESS) {
		for (size_t i = 0; i < piece_count; i++)
			heap_free(records, pieces[i], origins[i],
				  pieces[i]->epoch);
		return result;
	}

	/* What sticks out of the window is part of a page just mapped. */
	struct bins *ready = READY_PAGES(pool);
	struct range *block = pieces[0];
	for (size_t i = 1; i < piece_count; i++)
		heap_join(records, block);
	if (block->start < search->start) {
		block = heap_split(records, block, search->start);
		heap_free(records, block->below, ready, 0);
	}
	if (end > window_end)
		heap_free(records, heap_split(records, block, window_end),
			  ready, 0);
	if (pool->floor.reserve_bytes < reserve_bytes)
		floor_map_reserve_locked(pool, block);
	*out = block;
	return CUDA_SUCCESS;
}

CUresult
placement_take_large_locked(struct pool *pool,
			    const struct pool_request *request,
			    struct stream_cache *cache, struct range **range)
{
	struct search search = {
		.pool = pool,
		.own = cache ? &cache->lists[ARENA_VMM].large : NULL,
		.size_bytes = round_up(request->size_bytes, HEAP_UNIT_BYTES),
	};
	uint64_t hole_bytes =
		round_up(search.size_bytes, pool_page_bytes(pool));
	struct range *hole = bins_find(&pool->pages.unmapped, hole_bytes);
	if (hole)
		try_around(&search, hole);
	try_largest(&search, search.own);
	try_largest(&search, READY_PAGES(pool));

	if (!search.first) {
		hole = pages_find_hole_locked(pool, hole_bytes);
		if (!hole)
			return CUDA_ERROR_OUT_OF_MEMORY;
		try_around(&search, hole);
	}
	return fill_window_locked(&search, request, range);
}

CUresult
placement_take_page_locked(struct pool *pool,
			   const struct pool_request *request,
			   struct range **range)
{
	/* The top of a range keeps chunks out of the way of large blocks. */
	uint64_t page_bytes = pool_page_bytes(pool);
	struct search search = {.pool = pool, .size_bytes = page_bytes};
	search.first = pages_find_free_locked(pool, NULL);
	if (!search.first) {
		search.first = pages_find_hole_locked(pool, page_bytes);
		search.missing_bytes = page_bytes;
	}
	if (!search.first)
		return CUDA_ERROR_OUT_OF_MEMORY;
	search.start =
		round_down(end_of(search.first), page_bytes) - page_bytes;
	return fill_window_locked(&search, request, range);
}
