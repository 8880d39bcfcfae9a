#include "heap/layout.h"

#include <stdlib.h>

#include "base/units.h"
#include "heap/heap.h"

static struct layout_block *
block_of(struct range *range)
{
	return CONTAINER_OF(range, struct layout_block, range);
}

static uint64_t
end_of(const struct range *range)
{
	return range->start + range->size_bytes;
}

static uint64_t
stranded_bytes_of(const struct range *range)
{
	const struct layout_segment *segment = range->region;
	uint64_t unit = segment->unit_bytes;
	if (unit == 0)
		return range->below || range->above ? range->size_bytes : 0;
	uint64_t offset = range->start - segment->interval.start;
	return range->size_bytes -
	       unit * sub_saturating((offset + range->size_bytes) / unit,
				     (offset + unit - 1) / unit);
}

static void
list_free(struct layout *layout, struct range *range)
{
	bins_insert(&layout->free, range);
	layout->stranded_bytes += stranded_bytes_of(range);
}

static void
unlist_free(struct layout *layout, struct range *range)
{
	layout->stranded_bytes -= stranded_bytes_of(range);
	bins_remove(range);
}

static struct range *
indexed(struct layout *layout, struct range *range)
{
	struct layout_segment *segment = range->region;
	hash_insert(&layout->blocks, &block_of(range)->link, range->start);
	if (segment && !range->above)
		segment->last = range;
	return range;
}

static void
drop(struct layout *layout, struct range *range)
{
	hash_remove(&layout->blocks, &block_of(range)->link);
	object_pool_give(&layout->records, range);
}

/* Cuts a range that is in no bins, and returns the upper part. */
static struct range *
split(struct layout *layout, struct range *range, uint64_t at)
{
	return indexed(layout, heap_split(&layout->records, range, at));
}

static void
join(struct layout *layout, struct range *range)
{
	hash_remove(&layout->blocks, &block_of(range->above)->link);
	heap_join(&layout->records, range);
	if (!range->above)
		((struct layout_segment *)range->region)->last = range;
}

static void
merge_as_free(struct layout *layout, struct range *range)
{
	if (range->above && range->above->bins) {
		unlist_free(layout, range->above);
		join(layout, range);
	}
	if (range->below && range->below->bins) {
		range = range->below;
		unlist_free(layout, range);
		join(layout, range);
	}
	list_free(layout, range);
}

/* Takes part of a free range. Needs two records. */
static struct range *
carve(struct layout *layout, struct range *range, uint64_t start,
      uint64_t size_bytes)
{
	unlist_free(layout, range);
	if (start > range->start) {
		range = split(layout, range, start);
		list_free(layout, range->below);
	}
	if (size_bytes < range->size_bytes)
		list_free(layout, split(layout, range, start + size_bytes));
	return range;
}

/* A framework nearly always takes the start of a free block. */
static struct range *
range_at(struct layout *layout, uint64_t address)
{
	struct hash_link *link = hash_find(&layout->blocks, address);
	if (link)
		return &CONTAINER_OF(link, struct layout_block, link)->range;
	const struct layout_segment *segment =
		layout_segment_at(layout, address);
	struct range *range = segment ? segment->first : NULL;
	while (range && end_of(range) <= address)
		range = range->above;
	return range;
}

void
layout_init(struct layout *layout)
{
	*layout = (struct layout){0};
	object_pool_init(&layout->records, sizeof(struct layout_block));
	bins_init(&layout->free, 0, true);
}

void
layout_destroy(struct layout *layout)
{
	while (layout->segments.root)
		layout_remove_segment(layout,
				      layout_segment_of(layout->segments.root));
	hash_clear(&layout->blocks);
	object_pool_destroy(&layout->records);
}

/* Its one range is in no bins yet. */
static struct layout_segment *
new_segment(struct layout *layout, uint64_t start, uint64_t size_bytes)
{
	struct layout_segment *segment = calloc(1, sizeof(*segment));
	if (!segment || !object_pool_reserve(&layout->records, 1)) {
		free(segment);
		return NULL;
	}
	segment->interval.start = start;
	segment->interval.size_bytes = size_bytes;
	segment->first = indexed(
		layout, heap_add(&layout->records, segment, start, size_bytes));
	interval_set_insert(&layout->segments, &segment->interval);
	layout->segment_bytes += size_bytes;
	return segment;
}

struct layout_segment *
layout_add_segment(struct layout *layout, uint64_t start, uint64_t size_bytes)
{
	struct layout_segment *segment = new_segment(layout, start, size_bytes);
	if (segment)
		list_free(layout, segment->first);
	return segment;
}

void
layout_remove_segment(struct layout *layout, struct layout_segment *segment)
{
	layout_add_absent(layout, segment, -(int64_t)segment->absent_bytes);
	for (struct range *range = segment->first, *next; range; range = next) {
		next = range->above;
		if (range->bins)
			unlist_free(layout, range);
		else
			layout->live_bytes -= range->size_bytes;
		drop(layout, range);
	}
	interval_set_remove(&layout->segments, &segment->interval);
	layout->segment_bytes -= segment->interval.size_bytes;
	free(segment->pages);
	free(segment);
}

/* Makes the ranges from `range` upwards the top of a segment. */
static void
hand_over(struct range *range, struct layout_segment *to)
{
	for (; range; range = range->above) {
		struct layout_segment *from = range->region;
		from->tensor_count -= !range->bins;
		to->tensor_count += !range->bins;
		from->interval.size_bytes -= range->size_bytes;
		to->interval.size_bytes += range->size_bytes;
		range->region = to;
		to->last = range;
	}
}

/* Returns the segment that now holds the address. */
static struct layout_segment *
join_segments_at(struct layout *layout, uint64_t address)
{
	struct layout_segment *lower = layout_segment_at(layout, address - 1);
	struct layout_segment *upper = layout_segment_at(layout, address);
	if (!lower || !upper || lower->unit_bytes != upper->unit_bytes)
		return upper;

	struct range *below = lower->last;
	struct range *above = upper->first;
	bool are_free[] = {below->bins != NULL, above->bins != NULL};
	interval_set_remove(&layout->segments, &upper->interval);
	hand_over(above, lower);
	free(upper);
	if (are_free[0])
		unlist_free(layout, below);
	if (are_free[1])
		unlist_free(layout, above);
	below->above = above;
	above->below = below;
	if (are_free[0])
		list_free(layout, below);
	if (are_free[1])
		merge_as_free(layout, above);
	return lower;
}

void
layout_add_unit(struct layout *layout, uint64_t start, uint64_t size_bytes)
{
	struct layout_segment *segment = new_segment(layout, start, size_bytes);
	if (!segment)
		return;
	segment->unit_bytes = size_bytes;
	list_free(layout, segment->first);
	join_segments_at(layout, start);
	join_segments_at(layout, start + size_bytes);
}

/* Cuts a range off its neighbour, whose bins depend on having it. */
static void
unlink_side(struct layout *layout, struct range *range, struct range **side)
{
	bool is_free = range->bins;
	if (is_free)
		unlist_free(layout, range);
	*side = NULL;
	if (is_free)
		list_free(layout, range);
}

void
layout_remove_unit(struct layout *layout, uint64_t start)
{
	struct layout_segment *segment = layout_segment_at(layout, start);
	if (!segment || segment->unit_bytes == 0)
		return;
	uint64_t unit = segment->unit_bytes;
	struct range *range = range_at(layout, start);
	struct layout_segment *upper = calloc(1, sizeof(*upper));
	/* What cannot be followed is forgotten. */
	if (!upper || !range->bins || start + unit > end_of(range) ||
	    segment->interval.size_bytes == unit ||
	    !object_pool_reserve(&layout->records, 2)) {
		free(upper);
		layout_remove_segment(layout, segment);
		return;
	}

	range = carve(layout, range, start, unit);
	struct range *below = range->below;
	struct range *above = range->above;
	drop(layout, range);
	layout->segment_bytes -= unit;
	segment->interval.size_bytes -= unit;
	if (above)
		unlink_side(layout, above, &above->below);
	if (below)
		unlink_side(layout, below, &below->above);

	if (above && below) {
		*upper = (struct layout_segment){.interval.start = above->start,
						 .first = above,
						 .unit_bytes = unit};
		hand_over(above, upper);
		interval_set_insert(&layout->segments, &upper->interval);
	} else {
		free(upper);
	}
	if (below) {
		segment->last = below;
	} else if (above) {
		interval_set_remove(&layout->segments, &segment->interval);
		segment->interval.start = above->start;
		segment->first = above;
		interval_set_insert(&layout->segments, &segment->interval);
	}
}

struct layout_block *
layout_add_tensor(struct layout *layout, uint64_t start, uint64_t size_bytes)
{
	struct range *range = range_at(layout, start);
	if (!layout_reserve(layout, 1) ||
	    (range && (!range->bins || start + size_bytes > end_of(range))))
		return NULL;
	layout->live_bytes += size_bytes;
	if (!range)
		return block_of(indexed(layout, heap_add(&layout->records, NULL,
							 start, size_bytes)));

	struct layout_segment *segment = range->region;
	if (segment->tensor_count++ == 0)
		layout->absent_stranded_bytes += segment->absent_bytes;
	return block_of(carve(layout, range, start, size_bytes));
}

void
layout_remove_tensor(struct layout *layout, struct layout_block *tensor)
{
	struct layout_segment *segment = tensor->range.region;
	layout->live_bytes -= tensor->range.size_bytes;
	if (!segment) {
		drop(layout, &tensor->range);
		return;
	}
	if (--segment->tensor_count == 0)
		layout->absent_stranded_bytes -= segment->absent_bytes;
	merge_as_free(layout, &tensor->range);
}

void
layout_add_absent(struct layout *layout, struct layout_segment *segment,
		  int64_t bytes)
{
	segment->absent_bytes += (uint64_t)bytes;
	layout->absent_bytes += (uint64_t)bytes;
	if (segment->tensor_count > 0)
		layout->absent_stranded_bytes += (uint64_t)bytes;
}

uint64_t
layout_largest_free_bytes(const struct layout *layout, size_t look_limit)
{
	const struct range *range = bins_largest(&layout->free, look_limit);
	return range ? range->size_bytes : 0;
}

/* A whole layout would be too large for a small thread's stack. */
struct sums {
	uint64_t live_bytes;
	uint64_t segment_bytes;
	uint64_t stranded_bytes;
	uint64_t absent_bytes;
	uint64_t absent_stranded_bytes;
};

static const char *
check_segment(struct layout *layout, const struct layout_segment *segment,
	      struct sums *sums)
{
	uint64_t at = segment->interval.start;
	size_t tensor_count = 0;
	const struct range *below = NULL;
	for (struct range *range = segment->first; range;
	     below = range, range = range->above) {
		if (range->start != at || range->below != below ||
		    range->region != segment ||
		    hash_find(&layout->blocks, at) != &block_of(range)->link)
			return "blocks do not tile their segment";
		at += range->size_bytes;
		tensor_count += !range->bins;
		if (range->bins)
			sums->stranded_bytes += stranded_bytes_of(range);
	}
	sums->segment_bytes += segment->interval.size_bytes;
	sums->absent_bytes += segment->absent_bytes;
	if (tensor_count > 0)
		sums->absent_stranded_bytes += segment->absent_bytes;
	if (at - segment->interval.start != segment->interval.size_bytes ||
	    segment->last != below || segment->tensor_count != tensor_count)
		return "a segment disagrees with its blocks";
	return NULL;
}

static void
add_if_live(struct hash_link *link, void *live_bytes)
{
	const struct range *range =
		&CONTAINER_OF(link, struct layout_block, link)->range;
	*(uint64_t *)live_bytes += range->bins ? 0 : range->size_bytes;
}

const char *
layout_check(struct layout *layout)
{
	struct sums sums = {0};
	const char *fault = bins_check(&layout->free);
	for (struct interval *interval =
		     interval_set_from(&layout->segments, 0);
	     interval && !fault;
	     interval =
		     interval_set_from(&layout->segments, interval->start + 1))
		fault = check_segment(layout, layout_segment_of(interval),
				      &sums);
	hash_for_each(&layout->blocks, add_if_live, &sums.live_bytes);
	if (!fault &&
	    (sums.live_bytes != layout->live_bytes ||
	     sums.segment_bytes != layout->segment_bytes ||
	     sums.stranded_bytes != layout->stranded_bytes ||
	     sums.absent_bytes != layout->absent_bytes ||
	     sums.absent_stranded_bytes != layout->absent_stranded_bytes))
		return "a layout's totals are wrong";
	return fault;
}
