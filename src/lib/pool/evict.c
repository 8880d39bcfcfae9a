#include "pool/evict.h"

#include <assert.h>
#include <stdlib.h>

#include "pool/pages.h"
#include "pool/segment_pages.h"

/* With no capacity, runs are only counted. */
static void
append(struct free_runs *runs, const struct free_run *run)
{
	struct free_run *previous =
		runs->count > 0 ? &runs->items[runs->count - 1] : NULL;
	if (previous && previous->segment == run->segment &&
	    previous->span.end == run->span.start &&
	    previous->stamp == run->stamp) {
		previous->span.end = run->span.end;
	} else if (runs->capacity > 0) {
		if (runs->count == runs->capacity) {
			struct free_run *larger = realloc(
				runs->items, 2 * runs->capacity * sizeof(*run));
			if (!larger)
				return;
			runs->items = larger;
			runs->capacity *= 2;
		}
		runs->items[runs->count++] = *run;
	}
	runs->bytes += span_bytes(run->span);
}

static void
add_block_locked(struct pool *pool, const struct range *block, uint64_t latest,
		 struct free_runs *runs)
{
	struct layout_segment *segment = block->region;
	const struct segment_pages *pages = segment->pages;
	if (!pages || pages->origin.cache == CACHE_PINNED)
		return;
	const struct vmm *vmm = &pool->pages.vmm;
	uint64_t start = round_up(block->start, vmm->page_bytes);
	uint64_t end =
		round_down(block->start + block->size_bytes, vmm->page_bytes);
	for (uint64_t at = start; at < end;) {
		CUmemGenericAllocationHandle entry =
			pages->va->pages[(at - pages->va->start) >>
					 pages->shift];
		if (!entry || vmm_is_spilled(entry) != runs->are_spilled) {
			at += vmm->page_bytes;
			continue;
		}
		struct span span = vmm_handle_span(vmm, pages->va, at);
		struct free_run run = {segment, span,
				       segment_pages_latest(pages, span)};
		if (span.start >= start && span.end <= end &&
		    run.stamp <= latest)
			append(runs, &run);
		at = span.end;
	}
}

static void
add_all_locked(struct pool *pool, uint64_t latest, struct free_runs *runs)
{
	if (!pool_is_paging(pool) || pool->paging.is_stopped)
		return;
	for (const struct range *block = bins_from(&pool->tensors.layout.free,
						   pool_page_bytes(pool));
	     block; block = bins_larger(block))
		add_block_locked(pool, block, latest, runs);
}

/* A framework fills a free block from its start, so the top goes first. */
static int
newest_first(const void *first, const void *second)
{
	const struct free_run *a = first;
	const struct free_run *b = second;
	if (a->stamp != b->stamp)
		return a->stamp > b->stamp ? -1 : 1;
	return a->span.start < b->span.start ? -1 : 1;
}

static void
list_locked(struct pool *pool, uint64_t latest, bool are_spilled,
	    struct free_runs *runs)
{
	*runs = (struct free_runs){.capacity = 64, .are_spilled = are_spilled};
	runs->items = malloc(runs->capacity * sizeof(*runs->items));
	if (!runs->items)
		return;
	add_all_locked(pool, latest, runs);
	qsort(runs->items, runs->count, sizeof(*runs->items), newest_first);
}

void
evict_list_locked(struct pool *pool, uint64_t latest, struct free_runs *runs)
{
	list_locked(pool, latest, false, runs);
}

uint64_t
evict_count_locked(struct pool *pool, uint64_t latest)
{
	struct free_runs runs = {0};
	add_all_locked(pool, latest, &runs);
	return runs.bytes;
}

bool
evict_span_locked(struct pool *pool, struct layout_segment *segment,
		  struct span span)
{
	struct segment_pages *pages = segment->pages;
	assert(segment_pages_latest(pages, span) <= pool->paging.fenced);
	if (!pages_discard_locked(pool, pages->va, span))
		return false;
	int64_t bytes = (int64_t)span_bytes(span);
	layout_add_absent(&pool->tensors.layout, segment, bytes);
	counters_resize(&pool->counters, pages->origin, -bytes);
	pool->paging.version++;
	return true;
}

uint64_t
evict_oldest_locked(struct pool *pool, struct free_runs *runs,
		    uint64_t wanted_bytes)
{
	if (runs->count == 0)
		return 0;
	struct free_run *run = &runs->items[runs->count - 1];
	struct span span = run->span;
	if (wanted_bytes < span_bytes(span))
		span.start = vmm_handle_span(&pool->pages.vmm,
					     run->segment->pages->va,
					     span.end - wanted_bytes)
				     .start;
	if (!evict_span_locked(pool, run->segment, span))
		return 0;
	run->span.end = span.start;
	runs->count -= span_bytes(run->span) == 0;
	return span_bytes(span);
}

uint64_t
evict_locked(struct pool *pool, uint64_t wanted_bytes, uint64_t least_bytes)
{
	struct free_runs runs;
	evict_list_locked(pool, pool->paging.fenced, &runs);
	uint64_t evicted_bytes = 0;
	for (uint64_t bytes = runs.bytes >= least_bytes;
	     bytes > 0 && evicted_bytes < wanted_bytes; evicted_bytes += bytes)
		bytes = evict_oldest_locked(pool, &runs,
					    wanted_bytes - evicted_bytes);
	free(runs.items);
	return evicted_bytes;
}

bool
evict_leftovers_locked(struct pool *pool)
{
	bool has_released = false;
	for (struct range *range = bins_top(&pool->paging.leftovers), *next;
	     range; range = next) {
		next = bins_smaller(range);
		struct span span = {range->start,
				    range->start + range->size_bytes};
		if (range->epoch > pool->paging.fenced ||
		    !pages_discard_locked(
			    pool, &((struct region *)range->region)->va, span))
			continue;
		bins_remove(range);
		heap_free(&pool->blocks.records, range, &pool->pages.unmapped,
			  0);
		has_released = true;
	}
	return has_released;
}

uint64_t
evict_count_spilled_locked(struct pool *pool, uint64_t latest)
{
	struct free_runs runs = {.are_spilled = true};
	if (pool->budget->spilled_bytes > 0)
		add_all_locked(pool, latest, &runs);
	return runs.bytes;
}

void
evict_spilled_locked(struct pool *pool)
{
	struct free_runs runs;
	list_locked(pool, pool->paging.fenced, true, &runs);
	while (evict_oldest_locked(pool, &runs, UINT64_MAX) > 0)
		;
	free(runs.items);
}
