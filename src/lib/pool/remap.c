#include "pool/remap.h"

#include <stdlib.h>

/*
 * A job that repeats itself could have one view changed to and fro for ever. So
 * after this many changes for one size, it gets another.
 */
#define REPEAT_LIMIT 3

/* Pages that a view has, and keeps. */
struct kept {
	struct span home;
	uint64_t offset;
};

/* Lists the free pages among those that the block will cover, if `out` is set.
 */
static uint64_t
find_kept(const struct runs *runs, const struct view *view, struct kept *out,
	  size_t *count)
{
	uint64_t size_bytes = round_up(runs->size_bytes, runs->page_bytes);
	uint64_t kept_bytes = 0;
	uint64_t offset = 0;
	for (size_t i = 0; i < view->extent_count && offset < size_bytes; i++) {
		struct span extent = view->extents[i];
		extent.end =
			min_u64(extent.end, extent.start + size_bytes - offset);
		for (const struct run *run = runs_from(runs, extent.start);
		     run < runs->items + runs->count &&
		     run->span.start < extent.end;
		     run++) {
			struct span home = runs_whole_pages(
				runs,
				(struct span){
					max_u64(run->span.start, extent.start),
					min_u64(run->span.end, extent.end)});
			kept_bytes += span_bytes(home);
			if (out && span_bytes(home) > 0)
				out[(*count)++] = (struct kept){
					home,
					offset + home.start - extent.start};
		}
		offset += span_bytes(extent);
	}
	return kept_bytes;
}

struct view *
remap_find_view(struct pool *pool, const struct runs *runs)
{
	/* Unmapping a page costs about as much as mapping one. */
	uint64_t size_bytes = round_up(runs->size_bytes, runs->page_bytes);
	uint64_t best_bytes = size_bytes;
	struct view *best = NULL;
	LIST_FOR_EACH (link, &pool->views.all) {
		struct view *view = view_of_link(link);
		if (view->user_count > 0 || !view_is_whole(view) ||
		    (view->size_bytes == size_bytes &&
		     view->repeat_count >= REPEAT_LIMIT) ||
		    view->region.va.size_bytes < size_bytes)
			continue;
		uint64_t bytes = size_bytes + view->size_bytes -
				 2 * find_kept(runs, view, NULL, NULL);
		if (bytes < best_bytes) {
			best_bytes = bytes;
			best = view;
		}
	}
	return best;
}

static int
lowest_first(const void *first, const void *second)
{
	const struct kept *a = first;
	const struct kept *b = second;
	return a->home.start < b->home.start ? -1 : 1;
}

static int
in_view_order(const void *first, const void *second)
{
	const struct kept *a = first;
	const struct kept *b = second;
	return a->offset < b->offset ? -1 : 1;
}

/* Lists the runs' other whole pages, the longest spans first. */
static void
find_spare(const struct runs *runs, struct kept *kept, size_t kept_count,
	   struct span *spare)
{
	qsort(kept, kept_count, sizeof(*kept), lowest_first);
	size_t count = 0;
	for (size_t i = 0, k = 0; i < runs->count; i++) {
		struct span rest = runs_whole_pages(runs, runs->items[i].span);
		for (; k < kept_count && kept[k].home.start < rest.end; k++) {
			spare[count++] =
				(struct span){rest.start, kept[k].home.start};
			rest.start = kept[k].home.end;
		}
		spare[count++] = rest;
	}
	runs_sort_longest_first(runs, spare, count);
	qsort(kept, kept_count, sizeof(*kept), in_view_order);
}

static void
append(struct runs *runs, struct span span)
{
	runs->chosen[runs->chosen_count++] = span;
}

/* Returns the next spare span that is not used up. */
static struct span *
fill_gap(struct runs *runs, struct span *spare, uint64_t gap_bytes)
{
	while (gap_bytes > 0) {
		uint64_t bytes = min_u64(gap_bytes, span_bytes(*spare));
		append(runs, (struct span){spare->start, spare->start + bytes});
		gap_bytes -= bytes;
		spare->start += bytes;
		spare += span_bytes(*spare) == 0;
	}
	return spare;
}

bool
remap_choose(struct runs *runs, const struct view *view)
{
	size_t most_count = runs->count + view->extent_count;
	struct kept *kept = malloc(most_count * sizeof(*kept));
	struct span *spare = calloc(2 * most_count, sizeof(*spare));
	bool has_memory =
		kept && spare && runs_reserve_choice(runs, 4 * most_count);
	if (has_memory) {
		size_t kept_count = 0;
		find_kept(runs, view, kept, &kept_count);
		find_spare(runs, kept, kept_count, spare);

		struct span *next = spare;
		uint64_t offset = 0;
		for (size_t i = 0; i < kept_count; i++) {
			next = fill_gap(runs, next, kept[i].offset - offset);
			append(runs, kept[i].home);
			offset = kept[i].offset + span_bytes(kept[i].home);
		}
		uint64_t end = round_up(runs->size_bytes, runs->page_bytes);
		fill_gap(runs, next, end - offset);
		runs->chosen[runs->chosen_count - 1].end -=
			end - runs->size_bytes;
	}
	free(kept);
	free(spare);
	return has_memory;
}
