#include "pool/view.h"

#include <stdlib.h>

#include "base/message.h"
#include "pool/lookup.h"

/* A search visits every view, and each mapping costs the driver memory. */
#define VIEW_LIMIT 256
#define MAPPINGS_PER_PAGE 4

/* A smaller one takes few calls to change, so it does not slow the search. */
#define LARGE_VIEW_BYTES (32 * MIB)

/* No view of this size is whole, so none is offered to a request. */
#define NEVER_WHOLE_BYTES UINT64_MAX

static void
release_user_locked(struct pool *pool, struct view *view)
{
	if (--view->user_count > 0 || view->mapped_bytes > 0)
		return;
	lookup_remove_locked(pool, &view->region);
	list_remove(&view->region.link);
	if (--pool->views.count == 0)
		pool->views.has_large = false;
	vmm_unreserve(&view->region.va);
	free(view->extents);
	free(view);
}

static void
note_mapped_locked(struct pool *pool, struct view *view, struct span span,
		   bool is_there)
{
	for (uint64_t at = span.start; at < span.end;
	     at += pool_page_bytes(pool))
		*vmm_page_at(&pool->pages.vmm, &view->region.va, at) =
			is_there ? VIEW_UNKNOWN_HANDLE : 0;
	uint64_t change = is_there ? span_bytes(span) : -span_bytes(span);
	view->mapped_bytes += change;
	pool->views.mapped_bytes += change;
}

/* Unmaps what is left of part of a view. The caller is one of its users. */
static bool
unmap_may_unlock(struct transfer *transfer, struct view *view, struct span part)
{
	struct pool *pool = transfer->pool;
	for (struct span run;
	     span_bytes(run = vmm_first_mapped_run(&pool->pages.vmm,
						   &view->region.va, part)) > 0;
	     part.start = run.end) {
		struct span present =
			vmm_first_run(&pool->pages.vmm, &view->region.va, run,
				      vmm_is_present);
		bool is_suspended = present.start > run.start;
		run.end = is_suspended ? present.start : present.end;
		note_mapped_locked(pool, view, run, false);
		if (is_suspended)
			continue;
		view->unmapping_count++;
		transfer_unlock(transfer);
		CUresult result = CONTEXT_CALL(NULL, vmm_unmap(run));
		transfer_relock(transfer);
		view->unmapping_count--;
		if (result != CUDA_SUCCESS) {
			note_mapped_locked(pool, view, run, true);
			view->size_bytes = NEVER_WHOLE_BYTES;
			return false;
		}
	}
	return true;
}

/* The first run of a view's mappings of these pages. Empty if there is none. */
static struct span
find_alias(const struct pool *pool, const struct view *view, struct span home)
{
	uint64_t start = view->region.interval.start;
	for (size_t i = 0; i < view->extent_count; i++) {
		struct span extent = view->extents[i];
		struct span common = {max_u64(extent.start, home.start),
				      min_u64(extent.end, home.end)};
		if (common.start < common.end) {
			struct span run = vmm_first_mapped_run(
				&pool->pages.vmm, &view->region.va,
				(struct span){
					start + common.start - extent.start,
					start + common.end - extent.start});
			if (span_bytes(run) > 0)
				return run;
		}
		start += span_bytes(extent);
	}
	return (struct span){0};
}

/* Such a mapping has left the table, but it still keeps its page alive. */
static bool
may_be_unmapping(const struct view *view, struct span home)
{
	for (size_t i = 0; view->unmapping_count > 0 && i < view->extent_count;
	     i++)
		if (view->extents[i].start < home.end &&
		    home.start < view->extents[i].end)
			return true;
	return false;
}

bool
views_unmap_may_unlock(struct transfer *transfer, struct span home)
{
	/* The list may be reordered whenever the lock is let go. */
	struct pool *pool = transfer->pool;
	for (struct list *link = pool->views.all.next;
	     link != &pool->views.all;) {
		struct view *view = view_of_link(link);
		if (may_be_unmapping(view, home))
			return false;
		struct span alias = find_alias(pool, view, home);
		if (span_bytes(alias) == 0) {
			link = link->next;
			continue;
		}
		view->user_count++;
		bool is_done = unmap_may_unlock(transfer, view, alias);
		release_user_locked(pool, view);
		if (!is_done)
			return false;
		link = pool->views.all.next;
	}
	return true;
}

static bool
has_room(const struct pool *pool, size_t count, uint64_t mapped_bytes)
{
	return count < VIEW_LIMIT &&
	       mapped_bytes <=
		       MAPPINGS_PER_PAGE * pool->arenas[ARENA_VMM].held_bytes;
}

bool
views_can_make_room(const struct pool *pool, uint64_t size_bytes)
{
	size_t count = 0;
	LIST_FOR_EACH (link, &pool->views.all) {
		const struct view *view = view_of_link(link);
		count += view->user_count > 0;
		size_bytes += view->user_count > 0 ? view->mapped_bytes : 0;
	}
	return has_room(pool, count, size_bytes);
}

static struct view *
next_to_drop(struct pool *pool, uint64_t size_bytes)
{
	struct view *oldest = NULL;
	LIST_FOR_EACH (link, &pool->views.all) {
		struct view *view = view_of_link(link);
		if (view->user_count == 0 && !view_is_whole(view))
			return view;
		if (view->user_count == 0 && !oldest)
			oldest = view;
	}
	return has_room(pool, pool->views.count,
			pool->views.mapped_bytes + size_bytes)
		       ? NULL
		       : oldest;
}

void
views_prune_may_unlock(struct pool *pool, uint64_t size_bytes)
{
	struct transfer transfer = {.pool = pool};
	bool is_dropped = true;
	for (struct view *view;
	     is_dropped && (view = next_to_drop(pool, size_bytes));) {
		const struct va_range *va = &view->region.va;
		view->user_count++;
		is_dropped = unmap_may_unlock(
			&transfer, view,
			(struct span){va->start, va->start + va->size_bytes});
		release_user_locked(pool, view);
	}
}

/* What a view is to become. */
struct target {
	struct span *extents;
	size_t extent_count;
	uint64_t size_bytes;
	CUmemGenericAllocationHandle *pages;
};

static bool
describe_target(const struct pool *pool, const struct span *spans, size_t count,
		struct target *target)
{
	uint64_t page_bytes = pool_page_bytes(pool);
	*target = (struct target){malloc(count * sizeof(*spans)),
				  .extent_count = count};
	for (size_t i = 0; target->extents && i < count; i++) {
		target->extents[i] =
			(struct span){round_down(spans[i].start, page_bytes),
				      round_up(spans[i].end, page_bytes)};
		target->size_bytes += span_bytes(target->extents[i]);
	}
	if (target->size_bytes > 0)
		target->pages = calloc(target->size_bytes / page_bytes,
				       sizeof(*target->pages));
	CUmemGenericAllocationHandle *page = target->pages;
	for (size_t i = 0; page && i < count; i++) {
		struct span extent = target->extents[i];
		const struct region *home =
			lookup_range_locked(pool, extent.start);
		for (uint64_t at = extent.start; at < extent.end;
		     at += page_bytes)
			*page++ = *vmm_page_at(&pool->pages.vmm, &home->va, at);
	}
	return page;
}

/* Its spare addresses let it be changed for a larger block. */
static struct view *
add_view_locked(struct pool *pool, uint64_t size_bytes)
{
	struct view *view = calloc(1, sizeof(*view));
	if (!view || vmm_reserve(&pool->pages.vmm, &view->region.va,
				 2 * size_bytes, size_bytes) != CUDA_SUCCESS) {
		free(view);
		return NULL;
	}
	struct region *region = &view->region;
	region->kind = REGION_VIEW;
	region->interval.start = region->va.start;
	region->interval.size_bytes = region->va.size_bytes;
	list_init(&view->blocks);
	lookup_add_locked(pool, region);
	list_append(&pool->views.all, &region->link);
	pool->views.count++;
	return view;
}

/* The next pages from `start` on that differ from the target's. */
static struct span
next_change(const struct pool *pool, const struct view *view,
	    const struct target *target, uint64_t start)
{
	const struct va_range *va = &view->region.va;
	uint64_t page_bytes = pool_page_bytes(pool);
	size_t count = target->size_bytes / page_bytes;
	size_t first = (start - va->start) / page_bytes;
	while (first < count && va->pages[first] == target->pages[first])
		first++;
	size_t end = first;
	while (end < count && va->pages[end] != target->pages[end])
		end++;
	return (struct span){va->start + first * page_bytes,
			     va->start + end * page_bytes};
}

static void
note_failure_locked(struct pool *pool, CUresult result)
{
	if (pool->views.has_mapped || result == CUDA_ERROR_OUT_OF_MEMORY)
		return;
	pool->views.are_forbidden = true;
	message(LEVEL_WARN,
		"device %d moves pages instead of mapping them twice, because the driver answered %s",
		pool->device, driver_error_name(result));
}

static bool
map_may_unlock(struct transfer *transfer, struct view *view, struct span span,
	       const struct target *target)
{
	struct pool *pool = transfer->pool;
	struct vmm vmm = pool->pages.vmm;
	const CUmemGenericAllocationHandle *pages =
		target->pages +
		(span.start - view->region.va.start) / vmm.page_bytes;
	transfer_unlock(transfer);
	CUresult result =
		CONTEXT_CALL(NULL, vmm_map(&vmm, span, pages, vmm.page_bytes));
	transfer_relock(transfer);
	if (result != CUDA_SUCCESS) {
		note_failure_locked(pool, result);
		return false;
	}
	note_mapped_locked(pool, view, span, true);
	pool->views.has_mapped = true;
	if (vmm_catch_up_access(&pool->pages.vmm, &vmm, span) != CUDA_SUCCESS)
		return false;
	vmm_enter(&pool->pages.vmm, &view->region.va, span, pages,
		  vmm.page_bytes);
	return true;
}

/* Until its last page is mapped it is not whole, so nobody else takes it. */
static bool
change_may_unlock(struct pool *pool, struct view *view, struct target *target)
{
	struct transfer transfer = {.pool = pool};
	uint64_t start = view->region.va.start;
	uint64_t former_bytes = view->size_bytes;
	view->size_bytes = NEVER_WHOLE_BYTES;
	views_prune_may_unlock(
		pool, sub_saturating(target->size_bytes, former_bytes));
	if (!unmap_may_unlock(&transfer, view,
			      (struct span){start + target->size_bytes,
					    start + former_bytes}))
		return false;
	for (struct span span = {.end = start};
	     span_bytes(span = next_change(pool, view, target, span.end)) > 0;)
		if (!unmap_may_unlock(&transfer, view, span))
			return false;

	free(view->extents);
	view->extents = target->extents;
	view->extent_count = target->extent_count;
	target->extents = NULL;
	for (struct span span = {.end = start};
	     span_bytes(span = next_change(pool, view, target, span.end)) > 0;)
		if (!map_may_unlock(&transfer, view, span, target))
			return false;
	view->size_bytes = target->size_bytes;
	pool->views.has_large |= view->size_bytes >= LARGE_VIEW_BYTES;
	view->repeat_count =
		former_bytes == view->size_bytes ? view->repeat_count + 1 : 0;
	pool->growth_count++;
	return true;
}

struct view *
view_map_may_unlock(struct pool *pool, struct view *view,
		    const struct span *spans, size_t count)
{
	struct target target;
	if (!describe_target(pool, spans, count, &target))
		view = NULL;
	else if (!view)
		view = add_view_locked(pool, target.size_bytes);
	if (view) {
		view->user_count++;
		if (change_may_unlock(pool, view, &target)) {
			view->user_count--;
		} else {
			release_user_locked(pool, view);
			view = NULL;
		}
	}
	free(target.extents);
	free(target.pages);
	return view;
}

void
view_add_block_locked(struct pool *pool, struct view *view,
		      struct view_block *block)
{
	block->block.range.region = &view->region;
	list_append(&view->blocks, &block->link);
	view->used_bytes += block->block.range.size_bytes;
	view->user_count++;
	list_remove(&view->region.link);
	list_append(&pool->views.all, &view->region.link);
}

static void
end_use_locked(struct pool *pool, struct view_block *use)
{
	list_remove(&use->link);
	release_user_locked(pool, view_of(use->block.range.region));
	free(use);
}

void
view_remove_block_locked(struct pool *pool, struct view_block *block,
			 struct stream_cache *cache)
{
	struct range *range = &block->block.range;
	view_of(range->region)->used_bytes -= range->size_bytes;
	if (!cache) {
		end_use_locked(pool, block);
		return;
	}
	LIST_FOR_EACH (link, &cache->view_uses) {
		struct view_block *earlier =
			CONTAINER_OF(link, struct view_block, link);
		if (earlier->block.range.region == range->region)
			end_use_locked(pool, earlier);
	}
	range->epoch = cache->epoch;
	list_remove(&block->link);
	list_append(&cache->view_uses, &block->link);
}

void
views_retire_locked(struct pool *pool, struct stream_cache *cache,
		    uint64_t epoch)
{
	LIST_FOR_EACH (link, &cache->view_uses) {
		struct view_block *use =
			CONTAINER_OF(link, struct view_block, link);
		if (use->block.range.epoch <= epoch)
			end_use_locked(pool, use);
	}
}

uint64_t
view_start_around(struct view *view, uint64_t address)
{
	LIST_FOR_EACH (link, &view->blocks) {
		const struct range *range =
			&CONTAINER_OF(link, struct view_block, link)
				 ->block.range;
		if (address - range->start < range->size_bytes)
			return range->start;
	}
	return 0;
}

void
pool_forbid_views(struct pool *pool)
{
	pool_lock(pool);
	pool->views.are_forbidden = true;
	pool_unlock(pool);
}
