#include "heap/heap.h"

#include "base/units.h"

struct range *
heap_add(struct object_pool *records, void *region, uint64_t start,
	 uint64_t size_bytes)
{
	struct range *range = object_pool_take(records);
	*range = (struct range){
		.start = start, .size_bytes = size_bytes, .region = region};
	return range;
}

struct range *
heap_split(struct object_pool *records, struct range *range, uint64_t at)
{
	struct range *upper = object_pool_take(records);
	upper->start = at;
	upper->size_bytes = range->start + range->size_bytes - at;
	upper->below = range;
	upper->above = range->above;
	upper->region = range->region;
	SHARED_WRITE(upper->bins, NULL);
	SHARED_WRITE(upper->epoch, range->epoch);
	if (range->above)
		SHARED_WRITE(range->above->below, upper);
	range->above = upper;
	range->size_bytes = at - range->start;
	return upper;
}

struct range *
heap_carve(struct object_pool *records, struct range *range, uint64_t start,
	   uint64_t size_bytes)
{
	struct bins *bins = range->bins;
	bins_remove(range);
	if (start > range->start) {
		range = heap_split(records, range, start);
		bins_insert(bins, range->below);
	}
	if (size_bytes < range->size_bytes)
		bins_insert(bins,
			    heap_split(records, range, start + size_bytes));
	return range;
}

void
heap_join(struct object_pool *records, struct range *range)
{
	struct range *upper = range->above;
	range->size_bytes += upper->size_bytes;
	SHARED_WRITE(range->epoch, max_u64(range->epoch, upper->epoch));
	range->above = upper->above;
	if (range->above)
		SHARED_WRITE(range->above->below, range);
	object_pool_give(records, upper);
}

struct range *
heap_widen(struct object_pool *records, struct range *range,
	   const struct bins *bins, uint64_t limit_bytes)
{
	if (heap_is_in(range->above, bins, limit_bytes)) {
		bins_remove(range->above);
		heap_join(records, range);
	}
	struct range *below = SHARED_READ(range->below);
	if (heap_is_in(below, bins, limit_bytes)) {
		range = below;
		bins_remove(range);
		heap_join(records, range);
	}
	return range;
}

struct range *
heap_free(struct object_pool *records, struct range *range, struct bins *bins,
	  uint64_t epoch)
{
	SHARED_WRITE(range->epoch, epoch);
	range = heap_widen(records, range, bins, UINT64_MAX);
	bins_insert(bins, range);
	return range;
}

void
heap_transfer(struct object_pool *records, struct bins *from, struct bins *to,
	      uint64_t epoch)
{
	for (struct range *range = bins_top(from), *next; range; range = next) {
		next = bins_smaller(range);
		if (range->epoch <= epoch) {
			bins_remove(range);
			heap_free(records, range, to, 0);
		}
	}
}

static bool
is_backed_and_free(const struct range *range)
{
	return range && range->bins && range->bins->is_backed;
}

uint64_t
heap_longest_run(const struct bins *bins, const struct bins *other)
{
	uint64_t longest_bytes = 0;
	for (const struct range *member = bins_top(bins); member;
	     member = bins_smaller(member)) {
		const struct range *first =
			heap_is_in(member->below, other, UINT64_MAX)
				? member->below
				: member;
		if (is_backed_and_free(first->below))
			continue;
		uint64_t run_bytes = 0;
		for (const struct range *range = first;
		     is_backed_and_free(range); range = range->above)
			run_bytes += range->size_bytes;
		longest_bytes = max_u64(longest_bytes, run_bytes);
	}
	return longest_bytes;
}

const char *
heap_check_region(const struct range *member, uint64_t start,
		  uint64_t size_bytes)
{
	const struct range *range = member;
	while (range->below)
		range = range->below;

	uint64_t at = start;
	for (; range; range = range->above) {
		if (range->start != at || range->size_bytes == 0 ||
		    range->size_bytes % HEAP_UNIT_BYTES != 0)
			return "ranges do not tile their region";
		if (range->above && range->above->below != range)
			return "neighbours disagree";
		if (range->region != member->region)
			return "a range names the wrong region";
		at += range->size_bytes;
	}
	return at == start + size_bytes ? NULL : "a region has the wrong size";
}
