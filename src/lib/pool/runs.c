#include "pool/runs.h"

#include <stdlib.h>
#include <string.h>

#include "pool/stream_cache.h"
#include "pool/waits.h"

/* The largest ranges of a set that are listed, unless more are needed. */
#define LOOK_COUNT 256

/* The neighbours that a run takes in on each side. */
#define REACH_LIMIT 64

struct listing {
	struct pool *pool;
	const struct stream_cache *own;
	const struct pool_waits *waits;
	struct runs *runs;
	size_t capacity;
};

static bool
is_usable(const struct listing *listing, const struct range *range)
{
	if (!range || !range->bins || !range->bins->is_backed)
		return false;
	const struct stream_cache *cache =
		stream_cache_of_range(listing->pool, range);
	return !cache || cache == listing->own ||
	       range->epoch <= waits_epoch_of(listing->waits, cache);
}

static bool
add_around(struct listing *listing, struct range *range)
{
	struct runs *runs = listing->runs;
	if (runs->count == listing->capacity) {
		struct run *larger = realloc(
			runs->items, 2 * listing->capacity * sizeof(*larger));
		if (!larger)
			return false;
		runs->items = larger;
		listing->capacity *= 2;
	}
	struct range *last = range;
	for (int i = 0; i < REACH_LIMIT && is_usable(listing, range->below);
	     i++)
		range = range->below;
	for (int i = 0; i < REACH_LIMIT && is_usable(listing, last->above); i++)
		last = last->above;
	runs->items[runs->count++] = (struct run){
		{range->start, last->start + last->size_bytes}, range};
	return true;
}

static void
add_largest(struct listing *listing, const struct bins *bins)
{
	struct range *range = bins_top(bins);
	for (int i = 0; range && i < LOOK_COUNT;
	     i++, range = bins_smaller(range))
		if (is_usable(listing, range) && !add_around(listing, range))
			return;
	if (!range)
		return;

	uint64_t whole_bytes = 0;
	for (range = bins_top_with_page(bins);
	     range && whole_bytes < listing->runs->size_bytes;
	     range = bins_smaller_with_page(range)) {
		if (!is_usable(listing, range))
			continue;
		if (!add_around(listing, range))
			return;
		whole_bytes += bins_releasable_bytes(bins, range);
	}
}

static int
lowest_first(const void *first, const void *second)
{
	const struct run *a = first;
	const struct run *b = second;
	return (a->span.start > b->span.start) -
	       (a->span.start < b->span.start);
}

/* Several ranges may have led to the same run. */
static void
merge(struct runs *runs)
{
	qsort(runs->items, runs->count, sizeof(*runs->items), lowest_first);
	size_t count = 0;
	for (size_t i = 0; i < runs->count; i++) {
		struct run run = runs->items[i];
		struct run *last = count > 0 ? &runs->items[count - 1] : NULL;
		if (last && run.span.start <= last->span.end &&
		    run.first->region == last->first->region)
			last->span.end = max_u64(last->span.end, run.span.end);
		else
			runs->items[count++] = run;
	}
	runs->count = count;
}

bool
runs_list_locked(struct pool *pool, const struct pool_request *request,
		 struct runs *runs)
{
	*runs = (struct runs){round_up(request->size_bytes, HEAP_UNIT_BYTES),
			      pool_page_bytes(pool),
			      .items = malloc(LOOK_COUNT * sizeof(struct run))};
	if (!runs->items)
		return false;
	struct listing listing = {pool,
				  stream_cache_of_request_locked(pool, request),
				  request->waits, runs, .capacity = LOOK_COUNT};
	add_largest(&listing, READY_PAGES(pool));
	if (listing.own)
		add_largest(&listing, &listing.own->lists[ARENA_VMM].large);
	if (request->waits) {
		LIST_FOR_EACH (link, &pool->streams.all) {
			const struct stream_cache *cache = cache_of(link);
			if (waits_epoch_of(request->waits, cache) > 0)
				add_largest(&listing,
					    &cache->lists[ARENA_VMM].large);
		}
	}
	merge(runs);

	for (size_t i = 0; i < runs->count; i++)
		runs->whole_bytes +=
			span_bytes(runs_whole_pages(runs, runs->items[i].span));
	if (!runs_reserve_choice(runs, runs->count + 1))
		free(runs->items);
	return runs->chosen;
}

void
runs_destroy(struct runs *runs)
{
	free(runs->items);
	free(runs->chosen);
}

bool
runs_reserve_choice(struct runs *runs, size_t count)
{
	runs->chosen_count = 0;
	if (count <= runs->chosen_capacity)
		return true;
	struct span *larger = realloc(runs->chosen, count * sizeof(*larger));
	if (larger) {
		runs->chosen = larger;
		runs->chosen_capacity = count;
	}
	return larger;
}

const struct run *
runs_from(const struct runs *runs, uint64_t address)
{
	const struct run *first = runs->items;
	for (size_t count = runs->count; count > 0;) {
		size_t half = count / 2;
		bool is_above = first[half].span.end <= address;
		first += is_above ? half + 1 : 0;
		count = is_above ? count - half - 1 : half;
	}
	return first;
}

static const struct run *
run_at(const struct runs *runs, uint64_t address)
{
	const struct run *run = runs_from(runs, address);
	return run < runs->items + runs->count && run->span.start <= address
		       ? run
		       : NULL;
}

bool
runs_choose_one(struct runs *runs)
{
	uint64_t best_bytes = UINT64_MAX;
	for (size_t i = 0; i < runs->count; i++) {
		struct span span = runs->items[i].span;
		if (span_bytes(span) < runs->size_bytes ||
		    span_bytes(span) >= best_bytes)
			continue;
		best_bytes = span_bytes(span);
		runs->chosen[0] = (struct span){span.start,
						span.start + runs->size_bytes};
		runs->chosen_count = 1;
	}
	return best_bytes < UINT64_MAX;
}

/* What lies inside one extent is one run, so only their ends matter. */
uint64_t
runs_choose_window(struct runs *runs, const struct view *view)
{
	uint64_t left_bytes = runs->size_bytes;
	uint64_t end = view->region.interval.start; /* Of the extents so far. */
	if (!runs_reserve_choice(runs, view->extent_count + 1))
		return 0;
	for (size_t i = 0; i < view->extent_count; i++) {
		struct span extent = view->extents[i];
		const struct run *run = run_at(runs, extent.start);
		uint64_t bytes =
			run ? min_u64(run->span.end, extent.end) - extent.start
			    : 0;
		runs->chosen[runs->chosen_count++] = (struct span){
			extent.start,
			extent.start + min_u64(bytes, left_bytes)};
		if (bytes >= left_bytes)
			return end + left_bytes - runs->size_bytes;
		left_bytes -= bytes;
		end += span_bytes(extent);
		if (bytes == span_bytes(extent))
			continue;

		runs->chosen_count = 0;
		left_bytes = runs->size_bytes;
		run = run_at(runs, extent.end - 1);
		if (run && extent.end - run->span.start < left_bytes) {
			runs->chosen[runs->chosen_count++] =
				(struct span){run->span.start, extent.end};
			left_bytes -= extent.end - run->span.start;
		}
	}
	return 0;
}

static int
longest_first(const void *first, const void *second, void *runs)
{
	const struct span *a = first;
	const struct span *b = second;
	uint64_t a_bytes = span_bytes(runs_whole_pages(runs, *a));
	uint64_t b_bytes = span_bytes(runs_whole_pages(runs, *b));
	if (a_bytes != b_bytes)
		return a_bytes > b_bytes ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

void
runs_sort_longest_first(const struct runs *runs, struct span *spans,
			size_t count)
{
	qsort_r(spans, count, sizeof(*spans), longest_first, (void *)runs);
}

/*
 * The best fit for a view's last part, among the spans from `index` on. A page
 * may be in a view only once, so it cannot end in the page where that begins.
 */
static bool
choose_last(struct runs *runs, size_t index, uint64_t left_bytes)
{
	uint64_t first_page =
		round_down(runs->chosen[0].start, runs->page_bytes);
	uint64_t best_bytes = UINT64_MAX;
	struct span best = {0};
	for (size_t i = index; i < runs->count; i++) {
		struct span span = runs->chosen[i];
		uint64_t start = round_up(span.start, runs->page_bytes);
		uint64_t end = start + left_bytes;
		if (end <= span.end && span_bytes(span) < best_bytes &&
		    round_down(end - 1, runs->page_bytes) != first_page) {
			best_bytes = span_bytes(span);
			best = (struct span){start, end};
		}
	}
	if (best_bytes == UINT64_MAX)
		return false;
	runs->chosen[index] = best;
	runs->chosen_count = index + 1;
	return true;
}

/* Puts the span first that has the most below its first whole page. */
static void
begin_with_longest_part(struct runs *runs)
{
	size_t best = 0;
	uint64_t best_bytes = 0;
	for (size_t i = 0; i < runs->count; i++) {
		struct span span = runs->chosen[i];
		uint64_t end = round_up(span.start, runs->page_bytes);
		if (end <= span.end && end - span.start > best_bytes) {
			best_bytes = end - span.start;
			best = i;
		}
	}
	if (best == 0)
		return;
	struct span first = runs->chosen[best];
	memmove(runs->chosen + 1, runs->chosen, best * sizeof(first));
	runs->chosen[0] = first;
}

/* Only a view's two ends may be parts of pages. The longest runs go first. */
uint64_t
runs_choose_several(struct runs *runs)
{
	uint64_t page_bytes = runs->page_bytes;
	for (size_t i = 0; i < runs->count; i++)
		runs->chosen[i] = runs->items[i].span;
	runs_sort_longest_first(runs, runs->chosen, runs->count);
	if (runs->whole_bytes < runs->size_bytes)
		begin_with_longest_part(runs);

	uint64_t left_bytes = runs->size_bytes;
	for (size_t i = 0; i < runs->count; i++) {
		struct span *span = &runs->chosen[i];
		if (i > 0 && span_bytes(*span) + 2 * page_bytes > left_bytes &&
		    choose_last(runs, i, left_bytes))
			return 0;
		if (i > 0)
			span->start = round_up(span->start, page_bytes);
		span->end = round_down(span->end, page_bytes);
		if (span->end <= span->start || span_bytes(*span) >= left_bytes)
			break;
		left_bytes -= span_bytes(*span);
	}
	return left_bytes;
}
