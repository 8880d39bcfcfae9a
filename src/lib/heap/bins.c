#include "heap/bins.h"

#include <string.h>

#include "base/units.h"

#define STEP_BITS 5
#define BIN_COUNT (BINS_LEVELS * BINS_STEPS)

/* How many ranges of its own step a request looks at. */
#define PROBE_LIMIT 8

static int
bin_of(uint64_t size_bytes)
{
	uint64_t units = size_bytes / HEAP_UNIT_BYTES;
	int shift = 63 - __builtin_clzll(units | BINS_STEPS) - STEP_BITS;
	return shift * BINS_STEPS + (int)(units >> shift);
}

static struct range *
head_at_or_above(const struct bins *bins, int bin)
{
	if (bin >= BIN_COUNT)
		return NULL;
	int level = bin / BINS_STEPS;
	uint32_t steps = bins->step_maps[level] & ~0u << bin % BINS_STEPS;
	if (!steps) {
		uint64_t levels = bins->level_map & ~UINT64_C(1) << level;
		if (!levels)
			return NULL;
		level = __builtin_ctzll(levels);
		steps = bins->step_maps[level];
	}
	return bins->heads[level * BINS_STEPS + __builtin_ctz(steps)];
}

static struct range *
head_at_or_below(const struct bins *bins, int bin)
{
	if (bin < 0)
		return NULL;
	int level = bin / BINS_STEPS;
	uint32_t steps =
		bins->step_maps[level] & ~0u >> (31 - bin % BINS_STEPS);
	if (!steps) {
		uint64_t levels =
			bins->level_map & ((UINT64_C(1) << level) - 1);
		if (!levels)
			return NULL;
		level = 63 - __builtin_clzll(levels);
		steps = bins->step_maps[level];
	}
	return bins->heads[level * BINS_STEPS + 31 - __builtin_clz(steps)];
}

void
bins_init(struct bins *bins, uint64_t page_bytes, bool is_backed)
{
	memset(bins, 0, sizeof(*bins));
	bins->page_bytes = page_bytes;
	bins->is_backed = is_backed;
	bins->page_level = page_bytes ? bin_of(page_bytes) / BINS_STEPS : -1;
}

uint64_t
bins_releasable_bytes(const struct bins *bins, const struct range *range)
{
	if (bins->page_bytes == 0)
		return range->below || range->above ? 0 : range->size_bytes;
	return sub_saturating(
		round_down(range->start + range->size_bytes, bins->page_bytes),
		round_up(range->start, bins->page_bytes));
}

/* The range that a new one goes after, or NULL for the head of its bin. */
static struct range *
place_in_page_level(struct bins *bins, int bin, struct range *range,
		    bool has_page)
{
	const struct range *head = bins->heads[bin];
	struct range **tail = &bins->tails[bin % BINS_STEPS];
	struct range *prev =
		head && has_page && bins_releasable_bytes(bins, head) == 0
			? *tail
			: NULL;
	if (!head || prev)
		*tail = range;
	return prev;
}

void
bins_insert(struct bins *bins, struct range *range)
{
	unsigned bin = (unsigned)bin_of(range->size_bytes);
	unsigned level = bin / BINS_STEPS;
	uint64_t releasable_bytes = bins_releasable_bytes(bins, range);
	bins->count++;
	bins->free_bytes += range->size_bytes;
	bins->releasable_bytes += releasable_bytes;
	bins->step_maps[level] |= 1u << bin % BINS_STEPS;
	bins->level_map |= UINT64_C(1) << level;

	struct range *prev =
		(int)level == bins->page_level
			? place_in_page_level(bins, (int)bin, range,
					      releasable_bytes > 0)
			: NULL;
	struct range **place = prev ? &prev->next : &bins->heads[bin];
	struct range *next = *place;
	*place = range;
	range->next = next;
	/* Whether there is a next one is hard to predict, so this is no branch.
	 */
	(next ? next : range)->prev = range;
	range->prev = prev;
	SHARED_WRITE(range->bins, bins);
}

void
bins_remove(struct range *range)
{
	struct bins *bins = range->bins;
	unsigned bin = (unsigned)bin_of(range->size_bytes);
	unsigned level = bin / BINS_STEPS;
	bins->count--;
	bins->free_bytes -= range->size_bytes;
	bins->releasable_bytes -= bins_releasable_bytes(bins, range);

	struct range *prev = range->prev;
	struct range *next = range->next;
	(next ? next : range)->prev = prev;
	*(prev ? &prev->next : &bins->heads[bin]) = next;
	if ((int)level == bins->page_level && !next)
		bins->tails[bin % BINS_STEPS] = prev;
	bins->step_maps[level] &=
		~((unsigned)(!prev & !next) << bin % BINS_STEPS);
	bins->level_map &= ~((uint64_t)!bins->step_maps[level] << level);
	SHARED_WRITE(range->bins, NULL);
}

struct range *
bins_find(const struct bins *bins, uint64_t size_bytes)
{
	/*
	 * Going straight to the next step would skip the block that a request
	 * of the same size has just freed, which is the commonest fit of all.
	 */
	int bin = bin_of(size_bytes);
	struct range *best = NULL;
	struct range *range = bins->heads[bin];
	for (int i = 0; range && i < PROBE_LIMIT; i++, range = range->next) {
		if (range->size_bytes == size_bytes)
			return range;
		if (range->size_bytes > size_bytes &&
		    (!best || range->size_bytes < best->size_bytes))
			best = range;
	}
	return best ? best : head_at_or_above(bins, bin + 1);
}

struct range *
bins_from(const struct bins *bins, uint64_t size_bytes)
{
	return head_at_or_above(bins, bin_of(size_bytes));
}

struct range *
bins_larger(const struct range *range)
{
	if (range->next)
		return range->next;
	return head_at_or_above(range->bins, bin_of(range->size_bytes) + 1);
}

struct range *
bins_top(const struct bins *bins)
{
	return head_at_or_below(bins, BIN_COUNT - 1);
}

struct range *
bins_smaller(const struct range *range)
{
	if (range->next)
		return range->next;
	return head_at_or_below(range->bins, bin_of(range->size_bytes) - 1);
}

/* The bins of the page level are walked from their ends. */
static struct range *
with_page_at_or_below(const struct bins *bins, int bin)
{
	struct range *range = head_at_or_below(bins, bin);
	if (!range || range->size_bytes >= 2 * bins->page_bytes)
		return range;
	for (bin = bin_of(range->size_bytes);
	     bin / BINS_STEPS == bins->page_level; bin--) {
		range = bins->tails[bin % BINS_STEPS];
		if (range && bins_releasable_bytes(bins, range) > 0)
			return range;
	}
	return NULL;
}

struct range *
bins_top_with_page(const struct bins *bins)
{
	return with_page_at_or_below(bins, BIN_COUNT - 1);
}

struct range *
bins_smaller_with_page(const struct range *range)
{
	const struct bins *bins = range->bins;
	struct range *next = range->size_bytes >= 2 * bins->page_bytes
				     ? range->next
				     : range->prev;
	return next && bins_releasable_bytes(bins, next) > 0
		       ? next
		       : with_page_at_or_below(bins,
					       bin_of(range->size_bytes) - 1);
}

struct range *
bins_largest(const struct bins *bins, size_t look_limit)
{
	struct range *largest = bins_top(bins);
	for (struct range *range = largest; range && look_limit-- > 0;
	     range = range->next)
		if (range->size_bytes > largest->size_bytes)
			largest = range;
	return largest;
}

struct range *
bins_find_page(const struct bins *bins, const struct range *spared)
{
	if (bins->releasable_bytes == 0)
		return NULL;
	struct range *range = bins_from(bins, 2 * bins->page_bytes);
	if (range && range == spared)
		range = bins_larger(range);
	for (int step = 0; !range && step < BINS_STEPS; step++) {
		range = bins->heads[bins->page_level * BINS_STEPS + step];
		if (range && (range == spared ||
			      bins_releasable_bytes(bins, range) == 0))
			range = bins->tails[step];
		if (range && range == spared)
			range = range->prev;
		if (range && bins_releasable_bytes(bins, range) == 0)
			range = NULL;
	}
	return range;
}

static const char *
check_range(const struct bins *bins, int bin, const struct range *range)
{
	if (range->bins != bins || bin_of(range->size_bytes) != bin)
		return "a range is in the wrong bin";
	if (range->next && range->next->prev != range)
		return "a bin's links disagree";
	if (bin / BINS_STEPS == bins->page_level &&
	    (range->next ? bins_releasable_bytes(bins, range) >
				   bins_releasable_bytes(bins, range->next)
			 : bins->tails[bin % BINS_STEPS] != range))
		return "the ranges that have a whole page do not come last";
	if ((range->below && range->below->bins == bins) ||
	    (range->above && range->above->bins == bins))
		return "free neighbours are not merged";
	return NULL;
}

const char *
bins_check(const struct bins *bins)
{
	size_t count = 0;
	uint64_t free_bytes = 0;
	uint64_t releasable_bytes = 0;
	for (int bin = 0; bin < BIN_COUNT; bin++) {
		int level = bin / BINS_STEPS;
		uint32_t steps = bins->step_maps[level];
		if (!(steps >> bin % BINS_STEPS & 1) != !bins->heads[bin] ||
		    !(bins->level_map >> level & 1) != !steps)
			return "a bitmap disagrees with its bin";
		for (const struct range *range = bins->heads[bin]; range;
		     range = range->next) {
			const char *fault = check_range(bins, bin, range);
			if (fault)
				return fault;
			count++;
			free_bytes += range->size_bytes;
			releasable_bytes += bins_releasable_bytes(bins, range);
		}
	}
	if (count != bins->count || free_bytes != bins->free_bytes ||
	    releasable_bytes != bins->releasable_bytes)
		return "the totals of a set of bins are wrong";
	return NULL;
}
