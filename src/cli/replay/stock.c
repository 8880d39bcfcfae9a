#include "cli/replay/stock.h"

#include <stdlib.h>

#include "base/units.h"
#include "cli/replay/search.h"
#include "cli/replay/torch_cache.h"
#include "cli/util/cli.h"

#define PAGE_BYTES (2 * MIB)
#define LARGEST_CARD_BYTES (UINT64_C(1) << 60)

/* Cards are tried in wider steps where all would take more events than this. */
#define EVENT_BUDGET UINT64_C(200000000)
#define LEAST_TRIES 64

/* With expandable segments, a tensor over 1 MiB has pages of this size. */
#define EXPANDABLE_PAGE_BYTES (20 * MIB)

/* A card that is only counted. */
struct card {
	struct torch_cache cache;
	uint64_t size_bytes;
	uint64_t used_bytes;
	uint64_t small_bytes; /* Of other libraries. These share their pages. */
	uint64_t peak_bytes;
	uint64_t refused_bytes; /* The smallest total that it has refused. */
};

struct run {
	bool fits;
	uint64_t peak_bytes;
	uint64_t next_bytes; /* Each card up to this one runs the same way. */
};

static bool
take(struct card *card, uint64_t size_bytes)
{
	uint64_t total_bytes = card->used_bytes +
			       round_up(card->small_bytes, PAGE_BYTES) +
			       size_bytes;
	if (total_bytes > card->size_bytes) {
		card->refused_bytes = min_u64(card->refused_bytes, total_bytes);
		return false;
	}
	card->used_bytes += size_bytes;
	card->peak_bytes = max_u64(card->peak_bytes, total_bytes);
	return true;
}

static bool
add_segment(void *card, uint64_t *address, uint64_t size_bytes,
	    bool is_last_try)
{
	(void)is_last_try;
	*address = 0;
	return take(card, size_bytes);
}

static void
remove_segment(void *card, uint64_t address, uint64_t size_bytes)
{
	(void)address;
	((struct card *)card)->used_bytes -= size_bytes;
}

/* Another library's block. In Python, vrampool empties the cache for it. */
static bool
count_block(struct card *card, const struct trace_event *event)
{
	bool is_small = event->size_bytes <= PAGE_BYTES / 2;
	uint64_t small_bytes = is_small ? round_up(event->size_bytes, 512) : 0;
	uint64_t whole_bytes =
		is_small ? 0 : round_up(event->size_bytes, PAGE_BYTES);

	if (event->op == TRACE_FREE) {
		card->small_bytes -= small_bytes;
		card->used_bytes -= whole_bytes;
		return true;
	}
	card->small_bytes += small_bytes;
	if (take(card, whole_bytes))
		return true;
	torch_cache_empty(&card->cache, TRACE_EMPTIED);
	return take(card, whole_bytes);
}

static struct run
run_on(const struct trace *trace, uint64_t card_bytes,
       struct torch_block **blocks)
{
	const struct trace_totals *totals = &trace->totals;
	struct card *cards = cli_zeroed(totals->devices, sizeof(*cards));
	struct run run = {.fits = true, .next_bytes = UINT64_MAX};

	for (struct card *card = cards; card < cards + totals->devices;
	     card++) {
		struct torch_source source = {card, add_segment,
					      .remove_segment = remove_segment};
		*card = (struct card){
			.cache = {source, source,
				  .settings = &totals->allocator},
			.size_bytes = card_bytes,
			.refused_bytes = UINT64_MAX,
		};
	}
	for (uint32_t i = 0; i < totals->events && run.fits; i++) {
		const struct trace_event *event = &trace->events[i];
		struct card *card = &cards[event->device];

		torch_cache_empty(&card->cache, event->emptying);
		if (!event->tensor.is_tensor)
			run.fits = count_block(card, event);
		else if (event->op == TRACE_ALLOC)
			run.fits = torch_cache_alloc(&card->cache, event,
						     &blocks[event->block]);
		else
			torch_cache_free(&card->cache, blocks[event->block]);
	}
	for (struct card *card = cards; card < cards + totals->devices;
	     card++) {
		run.peak_bytes = max_u64(run.peak_bytes, card->peak_bytes);
		run.next_bytes = min_u64(run.next_bytes, card->refused_bytes);
		torch_cache_destroy(&card->cache);
	}
	free(cards);
	return run;
}

/* Tries each card on which the job runs in another way, from the smallest. */
static struct stock_cards
try_each_card(const struct trace *trace, struct torch_block **blocks)
{
	struct run roomy = run_on(trace, LARGEST_CARD_BYTES, blocks);
	if (!roomy.fits)
		return (struct stock_cards){0};

	struct stock_cards cards = {.unflushed_bytes = roomy.peak_bytes};
	uint64_t size_bytes = round_up(trace_card_peak_bytes(&trace->totals),
				       SEARCH_STEP_BYTES);
	uint64_t step_bytes =
		round_down(sub_saturating(roomy.peak_bytes, size_bytes) /
				   max_u64(EVENT_BUDGET / trace->totals.events,
					   LEAST_TRIES),
			   SEARCH_STEP_BYTES);

	for (;;) {
		struct run run = run_on(trace, size_bytes, blocks);
		if (!run.fits)
			cards.safe_bytes = 0;
		if (run.fits && !cards.safe_bytes)
			cards.safe_bytes = max_u64(size_bytes, PAGE_BYTES);
		if (!cards.smallest_bytes)
			cards.smallest_bytes = cards.safe_bytes;
		if (size_bytes >= roomy.peak_bytes)
			return cards;
		size_bytes = min_u64(
			max_u64(run.next_bytes, size_bytes + step_bytes),
			roomy.peak_bytes);
	}
}

struct page {
	struct hash_link link; /* First. */
	uint64_t tensor_count;
};

/* Returns whether the page got its first tensor, or lost its last. */
static bool
count_on_page(struct hash *pages, uint64_t key, enum trace_op op)
{
	struct page *page = (struct page *)hash_find(pages, key);
	if (!page) {
		page = cli_zeroed(1, sizeof(*page));
		hash_insert(pages, &page->link, key);
	}
	return op == TRACE_ALLOC ? page->tensor_count++ == 0
				 : --page->tensor_count == 0;
}

/*
 * A flush unmaps each page of an expandable segment that has no tensor on it.
 * Only a snapshot says that there are such segments, and its ids are addresses.
 */
static uint64_t
peak_of_pages(const struct trace *trace)
{
	struct hash pages = {0};
	uint64_t used_bytes[TRACE_MAX_DEVICES] = {0};
	uint64_t peak_bytes = 0;

	for (uint32_t i = 0; i < trace->totals.events; i++) {
		const struct trace_event *event = &trace->events[i];
		bool is_small = event->size_bytes <= MIB;
		uint64_t unit = is_small ? PAGE_BYTES : EXPANDABLE_PAGE_BYTES;
		uint64_t first = event->id / unit;
		uint64_t more = (event->id % unit +
				 sub_saturating(event->size_bytes, 1)) /
				unit;

		/* Only its first and last pages can have other tensors. */
		uint64_t count =
			sub_saturating(more, 1) +
			count_on_page(&pages, first << 1 | is_small, event->op);
		if (more > 0)
			count += count_on_page(&pages,
					       (first + more) << 1 | is_small,
					       event->op);
		if (event->op == TRACE_ALLOC)
			used_bytes[event->device] += count * unit;
		else
			used_bytes[event->device] -= count * unit;
		peak_bytes = max_u64(peak_bytes, used_bytes[event->device]);
	}
	hash_free_members(&pages);
	return peak_bytes;
}

struct stock_cards
stock_find_cards(const struct trace *trace)
{
	if (trace_card_peak_bytes(&trace->totals) >= LARGEST_CARD_BYTES)
		return (struct stock_cards){0};
	if (trace->totals.allocator.is_expandable) {
		uint64_t size_bytes = peak_of_pages(trace);
		return (struct stock_cards){size_bytes, size_bytes, 0};
	}

	struct torch_block **blocks =
		cli_zeroed(trace->totals.blocks, sizeof(void *));
	struct stock_cards cards = try_each_card(trace, blocks);
	free(blocks);
	return cards;
}
