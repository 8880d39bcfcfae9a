#include "pool/pages.h"

#include <stdlib.h>
#include <string.h>

#include "pool/host_pages.h"
#include "pool/lookup.h"
#include "pool/page_copy.h"
#include "pool/reserve.h"
#include "pool/view.h"

#define RELEASE_BATCH_PAGES 64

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
	/* A sleep or a wake may be going through them. */
	if (pool->sleep.is_asleep)
		return;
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
		free(region->hints);
		free(region);
	}
}

/* Returns the bytes of the card that the driver has taken back. */
static uint64_t
release_handles(struct pool *pool, const CUmemGenericAllocationHandle *handles,
		uint64_t count, uint64_t handle_bytes)
{
	uint64_t bytes = 0;
	for (uint64_t i = 0; i < count; i++) {
		if (vmm_is_asleep(handles[i])) {
			page_copy_drop(handles[i], handle_bytes);
			budget_drop_sleeping(pool->budget, handle_bytes);
		} else if (vmm_is_spilled(handles[i])) {
			host_page_release(pool, handles[i]);
		} else if (vmm_release(handles[i])) {
			bytes += handle_bytes;
		}
	}
	return bytes;
}

static uint64_t
release_some_may_unlock(struct pool *pool, uint64_t count, bool keeps_lock,
			bool takes_spilled)
{
	CUmemGenericAllocationHandle pages[RELEASE_BATCH_PAGES];
	uint64_t page_bytes = pool_page_bytes(pool);
	struct transfer transfer = {pool, pages, .keeps_lock = keeps_lock,
				    .takes_spilled = takes_spilled};
	transfer_take_may_unlock(&transfer, min_u64(count, RELEASE_BATCH_PAGES),
				 NULL);
	if (transfer.taken_count == 0)
		return 0;
	transfer_unlock(&transfer);
	transfer_unmap(&transfer);
	budget_release(pool->budget,
		       release_handles(pool, pages, transfer.unmapped_count,
				       page_bytes));
	transfer_relock(&transfer);
	transfer_end_locked(&transfer);
	uint64_t bytes = transfer.unmapped_count * page_bytes;
	pool->arenas[ARENA_VMM].held_bytes -= bytes;
	return bytes;
}

static void
release_spilled_may_unlock(struct pool *pool, bool keeps_lock)
{
	struct context_guard guard;
	if (pool->budget->spilled_bytes == 0 ||
	    context_enter(&guard, NULL) != CUDA_SUCCESS)
		return;
	while (release_some_may_unlock(pool, UINT64_MAX, keeps_lock, true) > 0)
		;
	context_leave(&guard);
}

void
pages_release_spilled_may_unlock(struct pool *pool)
{
	release_spilled_may_unlock(pool, false);
}

static uint64_t
release_may_unlock(struct pool *pool, uint64_t wanted_bytes, bool keeps_lock)
{
	struct context_guard guard;
	uint64_t page_bytes = pool_page_bytes(pool);
	release_spilled_may_unlock(pool, keeps_lock);
	if (wanted_bytes == 0 || page_bytes == 0 ||
	    context_enter(&guard, NULL) != CUDA_SUCCESS)
		return 0;
	uint64_t released_bytes = 0;
	for (uint64_t bytes = 1; bytes > 0 && released_bytes < wanted_bytes;
	     released_bytes += bytes) {
		uint64_t count =
			(wanted_bytes - released_bytes - 1) / page_bytes + 1;
		bytes = reserve_release_one_locked(pool);
		if (bytes == 0)
			bytes = release_some_may_unlock(pool, count, keeps_lock,
							false);
	}
	context_leave(&guard);
	return released_bytes;
}

uint64_t
pages_release_may_unlock(struct pool *pool, uint64_t wanted_bytes)
{
	return release_may_unlock(pool, wanted_bytes, false);
}

uint64_t
pages_release_locked(struct pool *pool, uint64_t wanted_bytes)
{
	return release_may_unlock(pool, wanted_bytes, true);
}

/* One try at backing holes. Moved pages start the array, and new ones end it.
 */
struct fill {
	struct transfer transfer;
	struct vmm vmm; /* As it was when the lock was let go. */
	const struct span *holes;
	size_t hole_count;
	uint64_t count;
	uint64_t reserved_bytes;
	uint64_t created_count;
	uint64_t host_count; /* Of those. */
};

static bool
charge(struct fill *fill, const struct page_supply *supply)
{
	uint64_t bytes =
		(supply->new_count - supply->host_count) * fill->vmm.page_bytes;
	if (fill->reserved_bytes == 0 &&
	    budget_reserve(fill->transfer.pool->budget, bytes))
		fill->reserved_bytes = bytes;
	return fill->reserved_bytes == bytes;
}

static CUresult
create_pages(struct fill *fill, const struct page_supply *supply)
{
	CUmemGenericAllocationHandle *end = fill->transfer.pages + fill->count;
	if (!charge(fill, supply) ||
	    host_pages_create(fill->transfer.pool, end - supply->host_count,
			      supply->host_count) != CUDA_SUCCESS)
		return CUDA_ERROR_OUT_OF_MEMORY;
	fill->created_count = fill->host_count = supply->host_count;
	for (; fill->created_count < supply->new_count; fill->created_count++) {
		CUresult result = vmm_create(&fill->vmm, fill->vmm.page_bytes,
					     end - 1 - fill->created_count);
		if (result != CUDA_SUCCESS)
			return result;
	}
	return CUDA_SUCCESS;
}

/* Takes ready pages for all but `new_count` of the holes' pages, or no more. */
static bool
take_rest_may_unlock(struct fill *fill, uint64_t new_count,
		     const struct range *spared)
{
	struct transfer *transfer = &fill->transfer;
	uint64_t count = fill->count - new_count - transfer->taken_count;
	if (count * fill->vmm.page_bytes <=
	    READY_PAGES(transfer->pool)->releasable_bytes)
		transfer_take_may_unlock(transfer, count, spared);
	return transfer->taken_count + new_count == fill->count;
}

static void
unmap_holes(const struct fill *fill, size_t count)
{
	while (count-- > 0)
		vmm_unmap(fill->holes[count]);
}

static CUresult
map_holes(const struct fill *fill)
{
	const CUmemGenericAllocationHandle *pages = fill->transfer.pages;
	uint64_t page_bytes = fill->vmm.page_bytes;
	for (size_t i = 0; i < fill->hole_count; i++) {
		CUresult result =
			vmm_map(&fill->vmm, fill->holes[i], pages, page_bytes);
		if (result != CUDA_SUCCESS) {
			unmap_holes(fill, i);
			return result;
		}
		pages += span_bytes(fill->holes[i]) / page_bytes;
	}
	return CUDA_SUCCESS;
}

/* A peer that was given access meanwhile has missed these pages. */
static CUresult
enter_holes_locked(const struct fill *fill, struct va_range *va)
{
	struct vmm *vmm = &fill->transfer.pool->pages.vmm;
	for (size_t i = 0; i < fill->hole_count; i++) {
		CUresult result =
			vmm_catch_up_access(vmm, &fill->vmm, fill->holes[i]);
		if (result != CUDA_SUCCESS) {
			unmap_holes(fill, fill->hole_count);
			return result;
		}
	}
	const CUmemGenericAllocationHandle *pages = fill->transfer.pages;
	for (size_t i = 0; i < fill->hole_count; i++) {
		vmm_enter(vmm, va, fill->holes[i], pages, vmm->page_bytes);
		pages += span_bytes(fill->holes[i]) / vmm->page_bytes;
	}
	return CUDA_SUCCESS;
}

/* Creating comes first, because it is easier to undo than moving. */
static CUresult
create_and_map_may_unlock(struct fill *fill, const struct page_supply *supply)
{
	struct transfer *transfer = &fill->transfer;
	transfer_unlock(transfer);
	CUresult result = create_pages(fill, supply);
	if (result == CUDA_ERROR_OUT_OF_MEMORY && supply->may_move_more) {
		transfer_relock(transfer);
		if (take_rest_may_unlock(fill, fill->created_count, NULL))
			result = CUDA_SUCCESS;
		transfer_unlock(transfer);
	}
	if (result == CUDA_SUCCESS)
		result = transfer_unmap(transfer) ? map_holes(fill)
						  : CUDA_ERROR_OUT_OF_MEMORY;
	transfer_relock(transfer);
	return result;
}

static CUresult
fill_may_unlock(struct fill *fill, struct va_range *va,
		const struct page_supply *supply)
{
	struct transfer *transfer = &fill->transfer;
	struct pool *pool = transfer->pool;
	CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
	if (supply->charges_at_once)
		charge(fill, supply);
	if (take_rest_may_unlock(fill, supply->new_count, supply->spared))
		result = create_and_map_may_unlock(fill, supply);
	transfer_end_locked(transfer);
	if (result == CUDA_SUCCESS)
		result = enter_holes_locked(fill, va);

	uint64_t page_bytes = fill->vmm.page_bytes;
	uint64_t new_bytes =
		(fill->created_count - fill->host_count) * page_bytes;
	if (result == CUDA_SUCCESS) {
		pool->arenas[ARENA_VMM].held_bytes +=
			fill->created_count * page_bytes;
		pool->growth_count++;
		if (fill->host_count > 0)
			host_pages_note_use(pool);
	} else {
		new_bytes -= release_handles(pool,
					     transfer->pages + fill->count -
						     fill->created_count,
					     fill->created_count, page_bytes);
		pool->arenas[ARENA_VMM].held_bytes -=
			transfer->unmapped_count * page_bytes;
		budget_release(pool->budget,
			       release_handles(pool, transfer->pages,
					       transfer->unmapped_count,
					       page_bytes));
	}
	budget_commit(pool->budget, fill->reserved_bytes, new_bytes);
	return result;
}

CUresult
pages_back_may_unlock(struct pool *pool, struct va_range *va,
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
		do {
			struct fill fill = {
				{pool, pages, .keeps_lock = supply->keeps_lock},
				pool->pages.vmm,
				holes,
				hole_count,
				.count = count};
			result = fill_may_unlock(&fill, va, supply);
		} while (result != CUDA_SUCCESS &&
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
		result = vmm_map(vmm, hole, &handle, size_bytes);
	if (result == CUDA_SUCCESS) {
		vmm_enter(vmm, va, hole, &handle, size_bytes);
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

/* Releases the handles of a span that is unmapped, and empties its entries. */
static void
release_span_locked(struct pool *pool, struct va_range *va, struct span span)
{
	const struct vmm *vmm = &pool->pages.vmm;
	uint64_t released_bytes = 0;
	for (uint64_t at = span.start, bytes; at < span.end; at += bytes) {
		CUmemGenericAllocationHandle *entries =
			vmm_page_at(vmm, va, at);
		bytes = span_bytes(vmm_handle_span(vmm, va, at));
		released_bytes += release_handles(pool, entries, 1, bytes);
		memset(entries, 0, bytes / vmm->page_bytes * sizeof(*entries));
	}
	budget_release(pool->budget, released_bytes);
}

CUresult
pages_put_to_sleep_locked(struct pool *pool, struct va_range *va,
			  struct span span,
			  const CUmemGenericAllocationHandle *copies)
{
	CUresult result = vmm_unmap(span);
	if (result != CUDA_SUCCESS)
		return result;
	const struct vmm *vmm = &pool->pages.vmm;
	budget_add_sleeping(pool->budget, span_bytes(span));
	release_span_locked(pool, va, span);
	for (uint64_t at = span.start; at < span.end; at += vmm->page_bytes)
		*vmm_page_at(vmm, va, at) =
			copies ? *copies++ : page_copy_uniform(at, 0);
	return CUDA_SUCCESS;
}

/* Runs between sleeping pages go to sleep, so that a failure leaves no hole. */
static CUresult
discard_locked(struct pool *pool, struct va_range *va, struct span span)
{
	CUresult result =
		pool->sleep.is_asleep ? CUDA_SUCCESS : vmm_unmap(span);
	for (struct span run = {.end = span.start}; pool->sleep.is_asleep &&
						    result == CUDA_SUCCESS &&
						    run.end < span.end;) {
		run = vmm_first_run(&pool->pages.vmm, va,
				    (struct span){run.end, span.end},
				    vmm_is_present);
		result = pages_put_to_sleep_locked(pool, va, run, NULL);
	}
	if (result == CUDA_SUCCESS)
		release_span_locked(pool, va, span);
	return result;
}

bool
pages_discard_locked(struct pool *pool, struct va_range *va, struct span span)
{
	if (!views_unmap_may_unlock(
		    &(struct transfer){pool, .keeps_lock = true}, span) ||
	    CONTEXT_CALL(NULL, discard_locked(pool, va, span)) != CUDA_SUCCESS)
		return false;
	pool->arenas[ARENA_VMM].held_bytes -= span_bytes(span);
	return true;
}

static CUresult
refresh_access_locked(struct pool *pool, const struct list *regions)
{
	CUresult result = CUDA_SUCCESS;
	for (struct list *link = regions->next;
	     link != regions && result == CUDA_SUCCESS; link = link->next)
		result = vmm_refresh_access(
			&pool->pages.vmm,
			&CONTAINER_OF(link, struct region, link)->va);
	return result;
}

CUresult
pages_refresh_access_locked(struct pool *pool)
{
	CUresult result = refresh_access_locked(pool, &pool->pages.ranges);
	return result == CUDA_SUCCESS
		       ? refresh_access_locked(pool, &pool->views.all)
		       : result;
}

static CUresult
grant_locked(struct pool *pool, int device)
{
	size_t count = pool->pages.vmm.access_count;
	CUresult result = vmm_add_device(&pool->pages.vmm, device);
	if (result != CUDA_SUCCESS || pool->pages.vmm.access_count == count)
		return result;
	result = pages_refresh_access_locked(pool);
	if (result != CUDA_SUCCESS)
		vmm_remove_device(&pool->pages.vmm, device);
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
