/*
 * Where the vmm arena puts a block that no single free range fits: over a
 * window of free ranges and holes, chosen to need the fewest pages mapped.
 */
#include "pool/placement.h"

#include "pool/backing.h"
#include "pool/floor.h"
#include "pool/misses.h"
#include "pool/pages.h"
#include "pool/stream_cache.h"

/* These keep the search to constant time. */
#define ANCHOR_LIMIT 8 /* The largest ranges of a set that are tried. */
#define REACH_LIMIT 12 /* The neighbours looked at on each side. */
#define PIECE_LIMIT (2 * REACH_LIMIT + 1)

#define SHARED_SEGMENT_BYTES (20 * MIB)

struct search {
	struct pool *pool;
	struct stream_cache *cache; /* The requesting stream's, or NULL. */
	const struct bins *own;     /* Its large ranges. */
	uint64_t size_bytes;
	uint64_t alignment_bytes;
	bool prefers_top;
	bool stays_apart; /* From the memory of other threads' streams. */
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
	if (!search->first || missing_bytes < search->missing_bytes ||
	    (search->prefers_top && missing_bytes == search->missing_bytes &&
	     window_start > search->start)) {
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
	uint64_t unit = search->alignment_bytes;
	uint64_t first_start = round_up(lowest->start, unit);
	if (first_start + search->size_bytes > end_of(highest))
		return;

	/* On a tie the run's start wins, where a block shares a live page. */
	uint64_t last_start =
		round_down(end_of(highest) - search->size_bytes, unit);
	uint64_t high_start = round_down(
		sub_saturating(end_of(anchor), search->size_bytes), unit);
	try_window(search, lowest, first_start);
	try_window(search, lowest,
		   min_u64(round_up(anchor->start, unit), last_start));
	try_window(search, lowest, max_u64(high_start, first_start));
	if (search->prefers_top)
		try_window(search, lowest, last_start);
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

/*
 * PyTorch makes a segment for one tensor, which fills all but perhaps its last
 * page, unless it is one of the small segments that several share.
 */
static struct span
unshared_part(const struct search *search)
{
	uint64_t page_bytes = pool_page_bytes(search->pool);
	if (search->size_bytes <= SHARED_SEGMENT_BYTES)
		return (struct span){0};
	return (struct span){
		round_up(search->start, page_bytes),
		round_down(search->start + search->size_bytes - 1, page_bytes)};
}

/* Other threads may run while a window's free memory is out of its bins. */
static void
hold_window_locked(const struct search *search, uint64_t backed_bytes)
{
	search->pool->pages.transfer_bytes += backed_bytes;
	if (search->cache) {
		search->cache->waiter_count++;
		stream_cache_count_locked(search->pool, search->cache);
	}
}

static void
release_window_locked(const struct search *search, uint64_t backed_bytes)
{
	search->pool->pages.transfer_bytes -= backed_bytes;
	if (search->cache) {
		search->cache->waiter_count--;
		stream_cache_count_locked(search->pool, search->cache);
	}
}

static void
free_rest_locked(const struct search *search, struct range *rest)
{
	struct pool *pool = search->pool;
	struct stream_cache *cache = search->cache;
	if (!search->stays_apart) {
		heap_free(&pool->blocks.records, rest, READY_PAGES(pool), 0);
		return;
	}
	cache->unfenced_bytes += rest->size_bytes;
	heap_free(&pool->blocks.records, rest, &cache->lists[ARENA_VMM].large,
		  cache->epoch);
	stream_cache_count_locked(pool, cache);
}

/* The window is taken first, so that no page is moved out of it. */
static CUresult
fill_window_may_unlock(const struct search *search,
		       const struct pool_request *request, struct range **out)
{
	struct pool *pool = search->pool;
	struct object_pool *records = &pool->blocks.records;
	struct range *pieces[PIECE_LIMIT];
	struct bins *origins[PIECE_LIMIT];
	struct span spans[PIECE_LIMIT];
	struct holes holes = {&((struct region *)search->first->region)->va,
			      spans, .unshared = unshared_part(search)};
	size_t piece_count = 0;
	uint64_t backed_bytes = 0;
	uint64_t window_end = search->start + search->size_bytes;
	struct range *range = search->first;
	uint64_t end;
	do {
		uint64_t start;
		overlap(search, range, search->start, &start, &end);
		origins[piece_count] = range->bins;
		range = heap_carve(records, range, start, end - start);
		if (origins[piece_count] == &pool->pages.unmapped)
			spans[holes.count++] = (struct span){start, end};
		else
			backed_bytes += end - start;
		pieces[piece_count++] = range;
		range = range->above;
	} while (end < window_end);

	uint64_t reserve_bytes = pool->floor.reserve_bytes;
	hold_window_locked(search, backed_bytes);
	CUresult result = backing_fill_may_unlock(pool, request, &holes);
	for (size_t i = 0; result != CUDA_SUCCESS && i < piece_count; i++)
		heap_free(records, pieces[i], origins[i], pieces[i]->epoch);
	release_window_locked(search, backed_bytes);
	if (result != CUDA_SUCCESS)
		return result;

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
		free_rest_locked(search,
				 heap_split(records, block, window_end));
	if (search->cache && holes.count > 0)
		search->cache->grown_to = spans[holes.count - 1].end;
	if (pool->paging.is_tight)
		floor_hold_locked(pool);
	else if (pool->floor.reserve_bytes < reserve_bytes)
		floor_map_reserve_may_unlock(pool, block);
	*out = block;
	return CUDA_SUCCESS;
}

/*
 * Older PyTorch chooses between equal free blocks by address, and the driver's
 * addresses descend. A floor is mapped upwards, so it cannot follow that.
 */
static bool
follows_drivers_order(const struct pool *pool,
		      const struct pool_request *request)
{
	return request->origin.cache == CACHE_PAGED && pool->floor.bytes == 0 &&
	       !pool->paging.is_tight;
}

/*
 * Threads slow each other down where their ranges are neighbours. So each of
 * their streams grows on from its last pages, or else from amid a hole.
 */
static void
try_apart(struct search *search)
{
	const struct bins *holes = &search->pool->pages.unmapped;
	uint64_t needed_bytes = search->missing_bytes;
	struct range *hole = bins_top(holes);
	for (int i = 0; hole && i < 2 * SHARD_LIMIT && !search->first;
	     i++, hole = bins_smaller(hole))
		if (hole->start == search->cache->grown_to)
			try_around(search, hole);

	hole = bins_top(holes);
	if (!search->first && hole && hole->size_bytes / 2 >= needed_bytes)
		try_window(search, hole,
			   hole->start + round_down(hole->size_bytes / 2,
						    holes->page_bytes));
	search->stays_apart = search->first;
}

static struct search
search_locked(struct pool *pool, const struct pool_request *request,
	      bool may_stay_apart)
{
	struct stream_cache *cache =
		stream_cache_of_request_locked(pool, request);
	struct search search = {
		.pool = pool,
		.cache = cache,
		.own = cache ? &cache->lists[ARENA_VMM].large : NULL,
		.size_bytes = round_up(request->size_bytes, HEAP_UNIT_BYTES),
		.alignment_bytes = placement_alignment_bytes(pool, request),
		.prefers_top = follows_drivers_order(pool, request),
	};
	/* Until a window is found, it is one in new addresses. */
	search.missing_bytes =
		round_up(search.size_bytes, pool_page_bytes(pool));
	if (cache && may_stay_apart && misses_have_rival_locked(pool))
		try_apart(&search);
	if (search.first)
		return search;

	struct range *hole =
		bins_find(&pool->pages.unmapped, search.missing_bytes);
	/* An aligned block comes here even if a ready range has room for it. */
	struct range *fit = bins_find(READY_PAGES(pool), search.size_bytes);
	if (fit)
		try_around(&search, fit);
	if (hole)
		try_around(&search, hole);
	try_largest(&search, search.own);
	try_largest(&search, READY_PAGES(pool));
	return search;
}

uint64_t
placement_missing_bytes_locked(struct pool *pool,
			       const struct pool_request *request)
{
	return search_locked(pool, request, false).missing_bytes;
}

CUresult
placement_take_large_may_unlock(struct pool *pool,
				const struct pool_request *request,
				bool may_stay_apart, struct range **range)
{
	struct search search = search_locked(pool, request, may_stay_apart);
	if (!search.first) {
		struct range *hole =
			pages_find_hole_locked(pool, search.missing_bytes);
		if (!hole)
			return CUDA_ERROR_OUT_OF_MEMORY;
		try_around(&search, hole);
	}
	return fill_window_may_unlock(&search, request, range);
}

CUresult
placement_take_page_may_unlock(struct pool *pool,
			       const struct pool_request *request,
			       struct range **range)
{
	/* The top of a range keeps chunks out of the way of large blocks. */
	uint64_t page_bytes = pool_page_bytes(pool);
	struct search search = {.pool = pool, .size_bytes = page_bytes};
	search.first = bins_find_page(READY_PAGES(pool), NULL);
	if (!search.first) {
		search.first = pages_find_hole_locked(pool, page_bytes);
		search.missing_bytes = page_bytes;
	}
	if (!search.first)
		return CUDA_ERROR_OUT_OF_MEMORY;
	search.start =
		round_down(end_of(search.first), page_bytes) - page_bytes;
	return fill_window_may_unlock(&search, request, range);
}
