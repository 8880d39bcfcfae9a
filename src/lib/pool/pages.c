/* Only pages that lie wholly inside a ready range are ever moved. */
#include "pool/pages.h"

#include <assert.h>
#include <stdlib.h>

#include "pool/lookup.h"
#include "pool/reserve.h"

struct range *
pages_find_free_locked(struct pool *pool, const struct range *spared)
{
	const struct bins *ready = READY_PAGES(pool);
	if (ready->releasable_bytes == 0)
		return NULL;

	/* Two pages' worth always has a whole page; less may straddle two. */
	for (uint64_t pages = 2; pages > 0; pages--)
		for (struct range *range =
			     bins_from(ready, pages * ready->page_bytes);
		     range; range = bins_larger(range))
			if (range != spared &&
			    bins_releasable_bytes(ready, range) > 0)
				return range;
	return NULL;
}

struct range *
pages_find_hole_locked(struct pool *pool, uint64_t size_bytes)
{
	struct range *hole = bins_find(&pool->pages.unmapped, size_bytes);
	if (hole)
		return hole;

	/* Live blocks cannot move, so addresses must outnumber pages. */
	struct region *region = calloc(1, sizeof(*region));
	if (!region ||
	    !object_pool_reserve(&pool->blocks.records, RECORDS_PER_STEP + 1) ||
	    vmm_reserve(
		    &pool->pages.vmm, &region->va,
		    min_u64(2 * pool->budget->cap_bytes, HEAP_LIMIT_BYTES / 2),
		    size_bytes) != CUDA_SUCCESS) {
		free(region);
		return NULL;
	}
	region->kind = REGION_VA;
	region->interval.start = region->va.start;
	region->interval.size_bytes = region->va.size_bytes;
	region->first =
		heap_add(&pool->blocks.records, region, region->interval.start,
			 region->interval.size_bytes);
	lookup_add_locked(pool, region);
	list_append(&pool->pages.ranges, &region->link);
	return heap_free(&pool->blocks.records, region->first,
			 &pool->pages.unmapped, 0);
}

void
pages_drop_empty_ranges_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->pages.ranges) {
		struct region *region = CONTAINER_OF(link, struct region, link);
		if (region->first->bins != &pool->pages.unmapped ||
		    region->first->above)
			continue;
		bins_remove(region->first);
		object_pool_give(&pool->blocks.records, region->first);
		lookup_remove_locked(pool, region);
		list_remove(link);
		vmm_unreserve(&region->va);
		free(region);
	}
}

/* Unmaps up to `count` ready pages, and returns how many are in `pages`. */
static uint64_t
gather_locked(struct pool *pool, CUmemGenericAllocationHandle *pages,
	      uint64_t count, const struct range *spared)
{
	uint64_t page_bytes = pool_page_bytes(pool);
	uint64_t gathered = 0;
	while (gathered < count) {
		struct range *range = pages_find_free_locked(pool, spared);
		if (!range || !object_pool_reserve(&pool->blocks.records,
						   RECORDS_PER_STEP + 2))
			break;

		assert(range->bins == READY_PAGES(pool));
		struct region *region = range->region;
		uint64_t size_bytes =
			min_u64(bins_releasable_bytes(range->bins, range),
				(count - gathered) * page_bytes);
		uint64_t end = round_down(range->start + range->size_bytes,
					  page_bytes);
		struct span span = {end - size_bytes, end};
		if (vmm_unmap(&pool->pages.vmm, &region->va, span,
			      &pages[gathered]) != CUDA_SUCCESS)
			break;
		gathered += size_bytes / page_bytes;
		heap_free(&pool->blocks.records,
			  heap_carve(&pool->blocks.records, range, span.start,
				     size_bytes),
			  &pool->pages.unmapped, 0);
	}
	return gathered;
}

/* Gives back unmapped pages that the arena is charged for. */
static void
drop_locked(struct pool *pool, const CUmemGenericAllocationHandle *pages,
	    uint64_t count)
{
	uint64_t released = 0;
	for (uint64_t i = 0; i < count; i++)
		released += vmm_release(pages[i]);
	pool->arenas[ARENA_VMM].held_bytes -= count * pool_page_bytes(pool);
	budget_release(pool->budget, released * pool_page_bytes(pool));
}

static uint64_t
release_locked(struct pool *pool, uint64_t wanted_bytes)
{
	CUmemGenericAllocationHandle pages[64];
	uint64_t page_bytes = pool_page_bytes(pool);
	uint64_t released_bytes = 0;
	while (released_bytes < wanted_bytes && pool->floor.reserves) {
		uint64_t bytes = reserve_release_one_locked(pool);
		if (bytes == 0)
			break;
		released_bytes += bytes;
	}
	while (page_bytes > 0 && released_bytes < wanted_bytes) {
		uint64_t count =
			(wanted_bytes - released_bytes - 1) / page_bytes + 1;
		count = gather_locked(pool, pages, min_u64(count, 64), NULL);
		if (count == 0)
			break;
		drop_locked(pool, pages, count);
		released_bytes += count * page_bytes;
	}
	return released_bytes;
}

uint64_t
pages_release_locked(struct pool *pool, uint64_t wanted_bytes)
{
	struct context_guard guard;
	if (wanted_bytes == 0 || context_enter(&guard, NULL) != CUDA_SUCCESS)
		return 0;
	uint64_t released_bytes = release_locked(pool, wanted_bytes);
	context_leave(&guard);
	return released_bytes;
}

static CUresult
map_holes_locked(struct pool *pool, struct va_range *va,
		 const struct span *holes, size_t hole_count,
		 const CUmemGenericAllocationHandle *pages)
{
	struct vmm *vmm = &pool->pages.vmm;
	for (size_t i = 0; i < hole_count; i++) {
		CUresult result =
			vmm_map(vmm, va, holes[i], pages, vmm->page_bytes);
		if (result != CUDA_SUCCESS) {
			while (i-- > 0)
				vmm_unmap(vmm, va, holes[i], NULL);
			return result;
		}
		pages += span_bytes(holes[i]) / vmm->page_bytes;
	}
	return CUDA_SUCCESS;
}

static CUresult
back_with_locked(struct pool *pool, struct va_range *va,
		 const struct span *holes, size_t hole_count,
		 const struct page_supply *supply,
		 CUmemGenericAllocationHandle *pages, uint64_t count)
{
	uint64_t page_bytes = pool_page_bytes(pool);
	uint64_t reserved_bytes = supply->new_count * page_bytes;
	if (!budget_reserve(pool->budget, reserved_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;

	/* Creating comes first, because it is easier to undo than moving. */
	CUresult result = CUDA_SUCCESS;
	uint64_t created = 0;
	while (created < supply->new_count &&
	       (result = vmm_create(&pool->pages.vmm, page_bytes,
				    &pages[created])) == CUDA_SUCCESS)
		created++;

	const struct bins *ready = READY_PAGES(pool);
	if (result == CUDA_ERROR_OUT_OF_MEMORY && supply->may_move_more &&
	    (count - created) * page_bytes <= ready->releasable_bytes)
		result = CUDA_SUCCESS;

	uint64_t moved = 0;
	if (result == CUDA_SUCCESS) {
		moved = gather_locked(pool, pages + created, count - created,
				      supply->spared);
		result = created + moved < count
				 ? CUDA_ERROR_OUT_OF_MEMORY
				 : map_holes_locked(pool, va, holes, hole_count,
						    pages);
	}

	if (result == CUDA_SUCCESS) {
		budget_commit(pool->budget, reserved_bytes,
			      created * page_bytes);
		pool->arenas[ARENA_VMM].held_bytes += created * page_bytes;
		pool->growth_count++;
		return CUDA_SUCCESS;
	}

	uint64_t stuck_bytes = 0;
	for (uint64_t i = 0; i < created; i++)
		stuck_bytes += vmm_release(pages[i]) ? 0 : page_bytes;
	budget_commit(pool->budget, reserved_bytes, stuck_bytes);
	drop_locked(pool, pages + created, moved);
	return result;
}

CUresult
pages_back_locked(struct pool *pool, struct va_range *va,
		  const struct span *holes, size_t hole_count,
		  const struct page_supply *supply)
{
	uint64_t count = 0;
	for (size_t i = 0; i < hole_count; i++)
		count += span_bytes(holes[i]) / pool_page_bytes(pool);
	if (count == 0)
		return CUDA_SUCCESS;
	CUmemGenericAllocationHandle *pages = calloc(count, sizeof(*pages));
	if (!pages)
		return CUDA_ERROR_OUT_OF_MEMORY;

	struct context_guard guard;
	CUresult result = context_enter(&guard, NULL);
	if (result == CUDA_SUCCESS) {
		do
			result = back_with_locked(pool, va, holes, hole_count,
						  supply, pages, count);
		while (result != CUDA_SUCCESS &&
		       vmm_simplify(&pool->pages.vmm, result));
		context_leave(&guard);
	}
	free(pages);
	return result;
}

static CUresult
back_as_one_locked(struct pool *pool, struct va_range *va, struct span hole)
{
	struct vmm *vmm = &pool->pages.vmm;
	uint64_t size_bytes = span_bytes(hole);
	if (!budget_reserve(pool->budget, size_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	CUmemGenericAllocationHandle handle;
	CUresult result = vmm_create(vmm, size_bytes, &handle);
	bool is_held = result == CUDA_SUCCESS;
	if (is_held)
		result = vmm_map(vmm, va, hole, &handle, size_bytes);
	if (result == CUDA_SUCCESS) {
		pool->arenas[ARENA_VMM].held_bytes += size_bytes;
		pool->growth_count++;
	} else if (is_held) {
		is_held = !vmm_release(handle);
	}
	budget_commit(pool->budget, size_bytes, is_held ? size_bytes : 0);
	return result;
}

CUresult
pages_back_as_one_locked(struct pool *pool, struct va_range *va,
			 struct span hole)
{
	return CONTEXT_CALL(NULL, back_as_one_locked(pool, va, hole));
}

bool
pages_discard_locked(struct pool *pool, struct va_range *va, struct span span)
{
	uint64_t released_bytes = 0;
	if (CONTEXT_CALL(NULL, vmm_discard(&pool->pages.vmm, va, span,
					   &released_bytes)) != CUDA_SUCCESS)
		return false;
	pool->arenas[ARENA_VMM].held_bytes -= span_bytes(span);
	budget_release(pool->budget, released_bytes);
	return true;
}

static CUresult
grant_locked(struct pool *pool, int device)
{
	size_t count = pool->pages.vmm.access_count;
	CUresult result = vmm_add_device(&pool->pages.vmm, device);
	if (result != CUDA_SUCCESS || pool->pages.vmm.access_count == count)
		return result;
	LIST_FOR_EACH (link, &pool->pages.ranges) {
		struct region *region = CONTAINER_OF(link, struct region, link);
		result = vmm_refresh_access(&pool->pages.vmm, &region->va);
		if (result != CUDA_SUCCESS) {
			vmm_remove_device(&pool->pages.vmm, device);
			break;
		}
	}
	return result;
}

CUresult
pool_grant_access(struct pool *pool, int device)
{
	pool_lock(pool);
	CUresult result = pool_page_bytes(pool) ? grant_locked(pool, device)
						: CUDA_SUCCESS;
	pool_unlock(pool);
	return result;
}
