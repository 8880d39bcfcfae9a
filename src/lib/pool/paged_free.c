#include "pool/paged_free.h"

#include "pool/evict.h"
#include "pool/floor.h"

enum content {
	CONTENT_NONE,
	CONTENT_PAGES,
	CONTENT_LARGE, /* Free ranges must be pages, so this goes back. */
};

/* What lies at an address. `end` gets where that handle or page ends. */
static enum content
content_at(const struct vmm *vmm, const struct va_range *va, uint64_t address,
	   uint64_t *end)
{
	*end = round_down(address, vmm->page_bytes) + vmm->page_bytes;
	if (!*vmm_page_at(vmm, va, address))
		return CONTENT_NONE;
	struct span span = vmm_handle_span(vmm, va, address);
	*end = span.end;
	return span_bytes(span) > vmm->page_bytes ? CONTENT_LARGE
						  : CONTENT_PAGES;
}

/* The content of the start of a range, and how far it stays the same. */
static enum content
first_content(const struct pool *pool, const struct range *range,
	      uint64_t *same_end)
{
	const struct vmm *vmm = &pool->pages.vmm;
	const struct va_range *va = &((struct region *)range->region)->va;
	enum content content = content_at(vmm, va, range->start, same_end);
	for (uint64_t end; *same_end < range->start + range->size_bytes &&
			   content_at(vmm, va, *same_end, &end) == content;)
		*same_end = end;
	return content;
}

void
paged_free_locked(struct pool *pool, struct block *block,
		  struct stream_cache *cache)
{
	struct object_pool *records = &pool->blocks.records;
	for (struct range *range = &block->range, *rest; range; range = rest) {
		uint64_t end;
		enum content content = first_content(pool, range, &end);
		rest = NULL;
		if (end < range->start + range->size_bytes) {
			/* With no host memory, the rest stays out of use. */
			if (!object_pool_reserve(records, 1))
				break;
			rest = heap_split(records, range, end);
		}

		if (content == CONTENT_NONE)
			heap_free(records, range, &pool->pages.unmapped, 0);
		else if (content == CONTENT_LARGE)
			heap_free(records, range, &pool->paging.leftovers,
				  cache ? ++pool->paging.clock : 0);
		else if (cache)
			heap_free(records, range,
				  &cache->lists[ARENA_VMM].large, cache->epoch);
		else
			heap_free(records, range, READY_PAGES(pool), 0);
	}
	if (evict_leftovers_locked(pool))
		floor_hold_locked(pool);
}
