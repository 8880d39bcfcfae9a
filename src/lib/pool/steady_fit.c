#include "pool/steady_fit.h"

#include "pool/fit.h"
#include "pool/misses.h"

/* A search may visit every range. */
#define RANGE_LIMIT 1024

/* Neighbouring free ranges, which are in the two sets by turns. */
struct fit {
	struct range *first;
	const struct range *last;
	uint64_t size_bytes;
};

bool
steady_fit_applies_locked(const struct pool *pool,
			  const struct stream_cache *cache)
{
	size_t own_count = cache ? cache->lists[ARENA_VMM].large.count : 0;
	/* The requests of two threads do not come in the same order twice. */
	return pool->views.has_large && !misses_have_rival_locked(pool) &&
	       READY_PAGES(pool)->count + own_count <= RANGE_LIMIT;
}

static bool
is_in(const struct range *range, const struct bins *bins)
{
	return bins && heap_is_in(range, bins, UINT64_MAX);
}

/* High addresses are the newer pages, away from what a job made first. */
static void
consider(struct fit *best, struct range *first, const struct range *last,
	 uint64_t size_bytes)
{
	uint64_t run_bytes = last->start + last->size_bytes - first->start;
	if (run_bytes >= size_bytes &&
	    (!best->first || run_bytes < best->size_bytes ||
	     (run_bytes == best->size_bytes &&
	      first->start > best->first->start)))
		*best = (struct fit){first, last, run_bytes};
}

/* Each run that has a range of `bins` is measured from its lowest such. */
static void
try_runs(struct fit *best, const struct bins *bins, const struct bins *other,
	 uint64_t size_bytes)
{
	for (struct range *member = bins_top(bins); member;
	     member = bins_smaller(member)) {
		struct range *first =
			is_in(member->below, other) ? member->below : member;
		if (is_in(first->below, bins))
			continue;
		const struct range *last = member;
		while (is_in(last->above, bins) || is_in(last->above, other))
			last = last->above;
		consider(best, first, last, size_bytes);
	}
}

/* The ranges that have no neighbour in `other`, up to the best one's step. */
static void
try_lone_ranges(struct fit *best, const struct bins *bins,
		const struct bins *other, uint64_t size_bytes)
{
	for (struct range *range = bins_from(bins, size_bytes);
	     range &&
	     (!best->first ||
	      range->size_bytes <=
		      best->size_bytes + best->size_bytes / BINS_STEPS);
	     range = bins_larger(range))
		if (!is_in(range->below, other) && !is_in(range->above, other))
			consider(best, range, range, size_bytes);
}

static struct range *
carve(struct object_pool *records, struct range *range, struct span span)
{
	while (range->start + range->size_bytes <= span.start)
		range = range->above;
	struct range *taken = NULL;
	for (uint64_t at = span.start; at < span.end; range = taken->above) {
		uint64_t end =
			min_u64(range->start + range->size_bytes, span.end);
		range = heap_carve(records, range, at, end - at);
		if (taken)
			heap_join(records, taken);
		else
			taken = range;
		at = end;
	}
	return taken;
}

struct range *
steady_fit_take_locked(struct pool *pool, const struct stream_cache *cache,
		       uint64_t size_bytes)
{
	const struct bins *own = cache ? &cache->lists[ARENA_VMM].large : NULL;
	const struct bins *ready = READY_PAGES(pool);
	bool are_own_more = own && own->count > ready->count;
	const struct bins *more = are_own_more ? own : ready;
	const struct bins *fewer = are_own_more ? ready : own;

	struct fit best = {0};
	if (fewer)
		try_runs(&best, fewer, more, size_bytes);
	try_lone_ranges(&best, more, fewer, size_bytes);
	if (!best.first)
		return NULL;
	uint64_t start = best.first->start;
	if (fit_goes_high(best.first, best.last, size_bytes))
		start += best.size_bytes - size_bytes;
	return carve(&pool->blocks.records, best.first,
		     (struct span){start, start + size_bytes});
}
