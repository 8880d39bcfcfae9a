/* Only pages that lie wholly inside a ready range are ever moved. */
#include "pool/transfer.h"

#include <assert.h>

#include "pool/view.h"

static struct span
span_of(const struct range *range)
{
	return (struct span){range->start, range->start + range->size_bytes};
}

static struct va_range *
va_of(const struct range *range)
{
	return &((struct region *)range->region)->va;
}

/* A range that is taken has sleeping pages alone, or none. */
static uint64_t
alike_bytes_below(const struct pool *pool, const struct va_range *va,
		  uint64_t end, uint64_t most_bytes)
{
	const struct vmm *vmm = &pool->pages.vmm;
	if (!pool->sleep.is_asleep)
		return most_bytes;
	bool is_asleep = vmm_is_asleep(*vmm_page_at(vmm, va, end - 1));
	uint64_t bytes = vmm->page_bytes;
	while (bytes < most_bytes &&
	       vmm_is_asleep(*vmm_page_at(vmm, va, end - 1 - bytes)) ==
		       is_asleep)
		bytes += vmm->page_bytes;
	return bytes;
}

/* A ready range, and those of its pages that may be taken from the top. */
static struct range *
find_pages(const struct transfer *transfer, const struct range *spared,
	   struct span *pages)
{
	struct pool *pool = transfer->pool;
	struct range *range =
		transfer->takes_spilled
			? bins_top_with_page(READY_PAGES(pool))
			: bins_find_page(READY_PAGES(pool), spared);
	for (; range; range = bins_smaller_with_page(range)) {
		pages->end =
			round_down(span_of(range).end, pool_page_bytes(pool));
		pages->start =
			pages->end - bins_releasable_bytes(range->bins, range);
		if (transfer->takes_spilled)
			*pages = vmm_first_run(&pool->pages.vmm, va_of(range),
					       *pages, vmm_is_spilled);
		if (span_bytes(*pages) > 0)
			break;
	}
	return range;
}

void
transfer_take_may_unlock(struct transfer *transfer, uint64_t count,
			 const struct range *spared)
{
	struct pool *pool = transfer->pool;
	uint64_t page_bytes = pool_page_bytes(pool);
	while (count > 0) {
		struct span pages;
		struct range *range = find_pages(transfer, spared, &pages);
		if (!range || !object_pool_reserve(&pool->blocks.records,
						   RECORDS_PER_STEP + 2))
			break;

		assert(range->bins == READY_PAGES(pool));
		uint64_t end = pages.end;
		uint64_t size_bytes = alike_bytes_below(
			pool, va_of(range), end,
			min_u64(span_bytes(pages), count * page_bytes));
		range = heap_carve(&pool->blocks.records, range,
				   end - size_bytes, size_bytes);
		pool->pages.transfer_bytes += size_bytes;
		if (!views_unmap_may_unlock(transfer, span_of(range))) {
			pool->pages.transfer_bytes -= size_bytes;
			heap_free(&pool->blocks.records, range,
				  READY_PAGES(pool), 0);
			break;
		}
		vmm_withdraw(&pool->pages.vmm, va_of(range), span_of(range),
			     &transfer->pages[transfer->taken_count]);
		range->next = NULL;
		*(transfer->last ? &transfer->last->next : &transfer->first) =
			range;
		transfer->last = range;
		transfer->taken_count += size_bytes / page_bytes;
		count -= size_bytes / page_bytes;
	}
}

bool
transfer_unmap(struct transfer *transfer)
{
	for (struct range *range = transfer->first;
	     range &&
	     (vmm_is_asleep(transfer->pages[transfer->unmapped_count]) ||
	      vmm_unmap(span_of(range)) == CUDA_SUCCESS);
	     range = range->next)
		transfer->unmapped_count +=
			range->size_bytes / pool_page_bytes(transfer->pool);
	return transfer->unmapped_count == transfer->taken_count;
}

void
transfer_end_locked(struct transfer *transfer)
{
	struct pool *pool = transfer->pool;
	uint64_t page_bytes = pool_page_bytes(pool);
	uint64_t index = 0;
	for (struct range *range = transfer->first, *next; range;
	     range = next) {
		next = range->next;
		bool is_hole = index < transfer->unmapped_count;
		if (!is_hole)
			vmm_enter(&pool->pages.vmm, va_of(range),
				  span_of(range), &transfer->pages[index],
				  page_bytes);
		index += range->size_bytes / page_bytes;
		pool->pages.transfer_bytes -= range->size_bytes;
		heap_free(&pool->blocks.records, range,
			  is_hole ? &pool->pages.unmapped : READY_PAGES(pool),
			  0);
	}
}
