#include "pool/check.h"

#include "pool/block.h"
#include "pool/lookup.h"
#include "pool/metrics.h"
#include "pool/pin.h"
#include "pool/segment_pages.h"
#include "pool/view.h"

#define REQUIRE(condition, fault)                                              \
	do {                                                                   \
		if (!(condition))                                              \
			return fault;                                          \
	} while (0)

#define PASS_ON(call)                                                          \
	do {                                                                   \
		const char *found = call;                                      \
		if (found)                                                     \
			return found;                                          \
	} while (0)

struct totals {
	uint64_t held_bytes[ARENA_COUNT];
	uint64_t used_bytes[ARENA_COUNT];
	uint64_t absent_bytes;
	uint64_t sleeping_bytes;
	uint64_t spilled_bytes;
	size_t chunk_counts[ARENA_COUNT];
	size_t busy_chunk_counts[ARENA_COUNT];
	uint64_t cached_bytes;
	uint64_t floor_segment_bytes;
	size_t live_count;
	size_t kept_count; /* Of those, the freed but pinned. */
	size_t pending_slot_count;
	uint64_t piece_bytes;   /* Taken ranges, less those that views own. */
	size_t view_user_count; /* Less those that have been found. */
};

static bool
count_if_live(struct pool *pool, uint64_t address, struct totals *totals)
{
	const struct block *live = block_find_locked(pool, address);
	const struct block *block =
		live ? live : pin_kept_block_locked(pool, address);
	if (!block)
		return false;
	totals->kept_count += !live;
	totals->used_bytes[block->arena] += block->range.size_bytes;
	totals->live_count++;
	return true;
}

static const char *
check_slab(struct pool *pool, const struct slab *slab, struct totals *totals)
{
	const struct range *memory = &slab->memory->range;
	REQUIRE(memory->size_bytes ==
			(uint64_t)slab->slot_count * slab->slot_bytes,
		"a slab has the wrong size");
	REQUIRE(list_is_empty(&slab->link) == (slab->free_map == 0),
		"a slab is in the wrong list");
	for (uint64_t i = 0; i < slab->slot_count; i++) {
		bool is_live = count_if_live(
			pool, memory->start + i * slab->slot_bytes, totals);
		bool is_ready = slab->free_map >> i & 1;
		REQUIRE(!is_live || !is_ready, "a live slot is marked free");
		totals->pending_slot_count += !is_live && !is_ready;
	}
	return NULL;
}

static const char *
check_chunk(struct pool *pool, const struct region *chunk,
	    struct totals *totals)
{
	size_t live_before = totals->live_count;
	for (struct range *range = chunk->first; range; range = range->above) {
		if (range->bins)
			continue;
		if (block_of(range)->tier == TIER_SLAB)
			PASS_ON(check_slab(pool, block_of(range)->slab,
					   totals));
		else
			REQUIRE(count_if_live(pool, range->start, totals),
				"part of a chunk is lost");
	}
	REQUIRE(totals->live_count - live_before == chunk->live_count,
		"a chunk miscounts its blocks");

	totals->chunk_counts[chunk->arena]++;
	totals->busy_chunk_counts[chunk->arena] += chunk->live_count > 0;
	if (chunk->arena == ARENA_DRIVER)
		totals->held_bytes[ARENA_DRIVER] += chunk->interval.size_bytes;
	return NULL;
}

static bool
is_paged_block(struct pool *pool, const struct range *range)
{
	struct hash_link *link = hash_find(&pool->blocks.live, range->start);
	const struct block *block =
		link ? block_of_link(link)
		     : pin_kept_block_locked(pool, range->start);
	return block && block->origin.cache >= CACHE_PAGED;
}

static const char *
check_va_range(struct pool *pool, const struct region *region,
	       struct totals *totals)
{
	const struct vmm *vmm = &pool->pages.vmm;
	uint64_t page_bytes = pool_page_bytes(pool);
	for (struct range *range = region->first; range; range = range->above) {
		uint64_t end = range->start + range->size_bytes;
		bool is_hole = range->bins == &pool->pages.unmapped;
		bool is_paged = range->bins == &pool->paging.leftovers ||
				is_paged_block(pool, range);
		uint64_t absent_bytes = 0;
		for (uint64_t at = round_down(range->start, page_bytes);
		     at < end; at += page_bytes) {
			bool is_absent = !*vmm_page_at(vmm, &region->va, at);
			REQUIRE(is_hole == is_absent ||
					(is_paged && !range->bins),
				"a range disagrees with the page table");
			REQUIRE(is_absent || is_paged ||
					span_bytes(vmm_handle_span(
						vmm, &region->va, at)) ==
						page_bytes,
				"a large handle is outside the paged segments");
			absent_bytes += is_absent ? page_bytes : 0;
			/* A page that ranges share is counted at its start. */
			if (at < range->start)
				continue;
			if (vmm_is_asleep(*vmm_page_at(vmm, &region->va, at)))
				totals->sleeping_bytes += page_bytes;
			if (vmm_is_spilled(*vmm_page_at(vmm, &region->va, at)))
				totals->spilled_bytes += page_bytes;
		}
		totals->held_bytes[ARENA_VMM] +=
			range->size_bytes - absent_bytes;
		totals->absent_bytes += is_hole ? 0 : absent_bytes;
		if (!range->bins &&
		    !interval_set_find(&pool->regions.chunks, range->start) &&
		    !count_if_live(pool, range->start, totals))
			totals->piece_bytes += range->size_bytes;
	}
	return NULL;
}

static const char *
check_view_block(struct pool *pool, const struct view *view,
		 const struct view_block *block, struct totals *totals)
{
	const struct vmm *vmm = &pool->pages.vmm;
	uint64_t address = block->block.range.start;
	REQUIRE(count_if_live(pool, address, totals), "part of a view is lost");
	for (size_t i = 0; i < block->piece_count; i++) {
		const struct range *piece = block->pieces[i].range;
		const struct region *home = piece->region;
		REQUIRE(!piece->bins &&
				(address - piece->start) % vmm->page_bytes == 0,
			"a piece is free or out of line");
		for (uint64_t at = round_down(piece->start, vmm->page_bytes);
		     at < piece->start + piece->size_bytes;
		     at += vmm->page_bytes) {
			CUmemGenericAllocationHandle alias =
				*vmm_page_at(vmm, &view->region.va,
					     address + at - piece->start);
			REQUIRE(alias == *vmm_page_at(vmm, &home->va, at) ||
					alias == VIEW_SUSPENDED,
				"a view maps another page than its piece's");
		}
		address += piece->size_bytes;
		totals->piece_bytes -= piece->size_bytes;
	}
	REQUIRE(address - block->block.range.start ==
			block->block.range.size_bytes,
		"a block's pieces do not add up");
	return NULL;
}

static const char *
check_view(struct pool *pool, const struct view *view, struct totals *totals)
{
	const struct vmm *vmm = &pool->pages.vmm;
	const CUmemGenericAllocationHandle *page = view->region.va.pages;
	uint64_t mapped_bytes = 0;
	for (size_t i = 0; i < view->extent_count; i++) {
		struct span extent = view->extents[i];
		const struct region *home =
			lookup_range_locked(pool, extent.start);
		for (uint64_t at = extent.start; at < extent.end;
		     at += vmm->page_bytes, page++) {
			mapped_bytes += *page ? vmm->page_bytes : 0;
			REQUIRE(!*page || *page == VIEW_UNKNOWN_HANDLE ||
					(*page == VIEW_SUSPENDED &&
					 pool->sleep.is_asleep) ||
					(home &&
					 *page == *vmm_page_at(vmm, &home->va,
							       at)),
				"a view maps a page that has left its home");
		}
	}
	uint64_t used_bytes = 0;
	totals->view_user_count += view->user_count;
	LIST_FOR_EACH (link, &view->blocks) {
		const struct view_block *block =
			CONTAINER_OF(link, struct view_block, link);
		PASS_ON(check_view_block(pool, view, block, totals));
		used_bytes += block->block.range.size_bytes;
		totals->view_user_count--;
	}
	REQUIRE(mapped_bytes == view->mapped_bytes &&
			used_bytes == view->used_bytes,
		"a view's totals are wrong");
	return NULL;
}

static const char *
check_region(struct pool *pool, struct region *region, struct totals *totals)
{
	if (region->kind == REGION_VIEW)
		return check_view(pool, view_of(region), totals);
	uint64_t size_bytes = region->interval.size_bytes;
	PASS_ON(heap_check_region(region->first, region->interval.start,
				  size_bytes));
	if (region->kind == REGION_CHUNK)
		return check_chunk(pool, region, totals);
	if (region->kind == REGION_VA)
		return check_va_range(pool, region, totals);

	totals->held_bytes[ARENA_DRIVER] += size_bytes;
	if (region->kind == REGION_FLOOR)
		totals->floor_segment_bytes += size_bytes;
	else if (region->first->bins)
		totals->cached_bytes += size_bytes;
	else
		REQUIRE(count_if_live(pool, region->interval.start, totals),
			"a driver allocation is lost");
	return NULL;
}

static const char *
check_regions(struct pool *pool, const struct interval_set *intervals,
	      struct totals *totals)
{
	for (struct interval *interval = interval_set_from(intervals, 0);
	     interval;
	     interval = interval_set_from(intervals, interval->start + 1))
		PASS_ON(check_region(
			pool, CONTAINER_OF(interval, struct region, interval),
			totals));
	return NULL;
}

static const char *
check_lists(const struct free_lists *lists, struct totals *totals)
{
	PASS_ON(bins_check(&lists->medium));
	PASS_ON(bins_check(&lists->large));
	size_t count = 0;
	for (int i = 0; i < SLOT_CLASSES; i++) {
		for (const struct range *slot = lists->slots[i]; slot;
		     slot = slot->next, count++)
			REQUIRE(!slot->next || slot->next->epoch <= slot->epoch,
				"pending slots are out of order");
	}
	REQUIRE(count == lists->slot_count,
		"a stream cache miscounts its slots");
	totals->pending_slot_count -= count;
	return NULL;
}

static const char *
check_pending(const struct pool *pool)
{
	struct pending_totals left = metrics_pending_locked(pool);
	size_t count = 0;
	LIST_FOR_EACH (link, &pool->streams.all) {
		struct pending_totals own = pending_totals_of(cache_of(link));
		left.bytes -= own.bytes;
		left.stranded_bytes -= own.stranded_bytes;
		left.large_count -= own.large_count;
		count++;
	}
	REQUIRE(count == pool->streams.count && left.bytes == 0 &&
			left.stranded_bytes == 0 && left.large_count == 0,
		"the stream caches' totals are wrong");
	REQUIRE(pool->pages.transfer_bytes == 0, "a moved page is lost");
	return NULL;
}

struct tensor_check {
	const struct vmm *vmm;
	bool lacks_page;
};

static void
check_tensor(struct hash_link *link, void *argument)
{
	struct tensor_check *check = argument;
	const struct range *range =
		&CONTAINER_OF(link, struct layout_block, link)->range;
	const struct layout_segment *segment = range->region;
	/* One with no serial is still waiting for its pages. */
	if (range->bins || range->epoch == 0 || !segment || !segment->pages)
		return;
	for (uint64_t at = round_down(range->start, check->vmm->page_bytes);
	     at < range->start + range->size_bytes;
	     at += check->vmm->page_bytes)
		check->lacks_page |=
			!*vmm_page_at(check->vmm, segment->pages->va, at);
}

static const char *
check_paging(struct pool *pool, const struct totals *totals)
{
	struct tensor_check check = {.vmm = &pool->pages.vmm};
	struct layout *layout = &pool->tensors.layout;
	PASS_ON(layout_check(layout));
	hash_for_each(&layout->blocks, check_tensor, &check);
	REQUIRE(!check.lacks_page, "a tensor lacks a page");
	REQUIRE(totals->absent_bytes == pool_absent_bytes(pool),
		"the absent bytes are wrong");
	return bins_check(&pool->paging.leftovers);
}

const char *
check_pool_locked(struct pool *pool)
{
	if (pool->unlocked_count > 0)
		return NULL;
	struct totals totals = {0};
	PASS_ON(check_regions(pool, &pool->regions.chunks, &totals));
	PASS_ON(check_regions(pool, &pool->regions.others, &totals));
	PASS_ON(bins_check(&pool->pages.unmapped));
	PASS_ON(check_paging(pool, &totals));
	totals.held_bytes[ARENA_VMM] += pool->floor.reserve_bytes;

	uint64_t held_bytes = 0;
	for (int i = 0; i < ARENA_COUNT; i++) {
		const struct arena *arena = &pool->arenas[i];
		PASS_ON(check_lists(&arena->ready, &totals));
		LIST_FOR_EACH (link, &pool->streams.all) {
			struct stream_cache *cache = cache_of(link);
			PASS_ON(check_lists(&cache->lists[i], &totals));
		}
		REQUIRE(arena->held_bytes == totals.held_bytes[i],
			"an arena's held bytes are wrong");
		REQUIRE(arena->used_bytes == totals.used_bytes[i],
			"an arena's used bytes are wrong");
		REQUIRE(arena->chunk_count == totals.chunk_counts[i] &&
				arena->busy_chunk_count ==
					totals.busy_chunk_counts[i],
			"an arena miscounts its chunks");
		held_bytes += arena->held_bytes;
	}

	size_t live_count = pool->blocks.live.count;
	for (unsigned i = 0; i < pool->shards.count; i++)
		live_count += pool->shards.all[i]->live.count;
	REQUIRE(totals.live_count - totals.kept_count == live_count,
		"a live block lies in no region");
	REQUIRE(totals.pending_slot_count == 0, "a slot is lost");
	REQUIRE(totals.piece_bytes == 0, "part of a range is lost");
	LIST_FOR_EACH (link, &pool->streams.all)
		LIST_FOR_EACH (use, &cache_of(link)->view_uses)
			totals.view_user_count--;
	REQUIRE(totals.view_user_count == 0, "a view miscounts its users");
	PASS_ON(check_pending(pool));
	REQUIRE(totals.cached_bytes == pool->segments.cached_bytes &&
			totals.floor_segment_bytes ==
				pool->segments.floor_bytes,
		"the driver arena's spare bytes are wrong");
	REQUIRE(totals.sleeping_bytes == pool->budget->sleeping_bytes &&
			(pool->sleep.is_asleep || totals.sleeping_bytes == 0),
		"the sleeping bytes are wrong");
	/* A wake creates its pages before it maps them. */
	REQUIRE(totals.spilled_bytes == pool->budget->spilled_bytes ||
			(pool->sleep.is_asleep &&
			 totals.spilled_bytes < pool->budget->spilled_bytes),
		"the spilled bytes are wrong");
	REQUIRE(held_bytes - totals.spilled_bytes <=
			pool->budget->charged_bytes,
		"the pool holds more than it is charged for");
	return NULL;
}

const char *
pool_check(struct pool *pool)
{
	pool_lock(pool);
	const char *fault = check_pool_locked(pool);
	pool_unlock(pool);
	return fault;
}
