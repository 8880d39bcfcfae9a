/* Putting pages back under a paged segment, for a tensor or for good. */
#include "pool/backing.h"
#include "pool/block.h"
#include "pool/cache_trim.h"
#include "pool/evict.h"
#include "pool/floor.h"
#include "pool/segment_pages.h"
#include "pool/tensors.h"

/* The holes that are filled at a time. */
#define HOLE_LIMIT 64

struct target {
	struct layout_segment *segment;
	struct span bytes;
};

static struct span
pages_under(const struct pool *pool, struct span bytes)
{
	return (struct span){round_down(bytes.start, pool_page_bytes(pool)),
			     round_up(bytes.end, pool_page_bytes(pool))};
}

/* Gives the next hole of `rest`, and takes it off. False if there is none. */
static bool
next_hole(const struct pool *pool, const struct va_range *va, struct span *rest,
	  struct span *hole)
{
	const struct vmm *vmm = &pool->pages.vmm;
	while (rest->start < rest->end && *vmm_page_at(vmm, va, rest->start))
		rest->start += vmm->page_bytes;
	hole->start = rest->start;
	while (rest->start < rest->end && !*vmm_page_at(vmm, va, rest->start))
		rest->start += vmm->page_bytes;
	hole->end = rest->start;
	return hole->end > hole->start;
}

static uint64_t
missing_bytes_of(const struct pool *pool, const struct target *target)
{
	uint64_t bytes = 0;
	struct span rest = pages_under(pool, target->bytes);
	for (struct span hole;
	     next_hole(pool, target->segment->pages->va, &rest, &hole);)
		bytes += span_bytes(hole);
	return bytes;
}

/* The request's size becomes what is still missing. */
static CUresult
fill_locked(struct pool *pool, struct pool_request *request,
	    const struct target *target)
{
	struct segment_pages *pages = target->segment->pages;
	uint64_t page_bytes = pool_page_bytes(pool);
	struct span spans[HOLE_LIMIT];
	struct holes holes = {
		pages->va, spans, .are_absent = true,
		.unshared = {round_up(target->bytes.start, page_bytes),
			     round_down(target->bytes.end, page_bytes)}};
	request->origin = pages->origin;
	request->stream.context = pool->context;
	request->may_evict = true;

	CUresult result = CUDA_SUCCESS;
	struct span rest = pages_under(pool, target->bytes);
	while (result == CUDA_SUCCESS && rest.start < rest.end) {
		int64_t bytes = 0;
		for (holes.count = 0;
		     holes.count < HOLE_LIMIT &&
		     next_hole(pool, pages->va, &rest, &spans[holes.count]);
		     holes.count++)
			bytes += (int64_t)span_bytes(spans[holes.count]);
		result = backing_fill_may_unlock(pool, request, &holes);
		if (result == CUDA_SUCCESS) {
			layout_add_absent(&pool->tensors.layout,
					  target->segment, -bytes);
			counters_resize(&pool->counters, pages->origin, bytes);
		}
	}
	request->size_bytes = missing_bytes_of(pool, target);
	pool->paging.version++;
	counters_note_peak(&pool->counters, pages->origin);
	floor_hold_locked(pool);
	block_note_activity_locked(pool);
	metrics_note_locked(pool);
	return result;
}

static bool
find_locked(struct pool *pool, struct span bytes, struct target *target)
{
	*target = (struct target){
		layout_segment_at(&pool->tensors.layout, bytes.start), bytes};
	return target->segment && target->segment->pages;
}

/* The large handle at one end of a new tensor, if it is to be split. */
static bool
find_shared_handle_locked(struct pool *pool, const struct target *target,
			  uint64_t address, struct span *handle)
{
	const struct segment_pages *pages = target->segment->pages;
	const struct vmm *vmm = &pool->pages.vmm;
	const struct layout_block *tensor =
		layout_find_tensor(&pool->tensors.layout, target->bytes.start);
	if (!tensor || pool->paging.is_stopped ||
	    pages->origin.cache == CACHE_PINNED ||
	    !*vmm_page_at(vmm, pages->va, address))
		return false;

	struct span unused = target->bytes;
	const struct range *below = tensor->range.below;
	const struct range *above = tensor->range.above;
	if (below && below->bins)
		unused.start -= below->size_bytes;
	if (above && above->bins)
		unused.end += above->size_bytes;
	*handle = vmm_handle_span(vmm, pages->va, address);
	return span_bytes(*handle) > vmm->page_bytes &&
	       !span_covers(target->bytes, *handle) &&
	       span_covers(unused, *handle) &&
	       segment_pages_latest(pages, *handle) != STAMP_PINNED;
}

/*
 * A handle cannot be split once a tensor has data in it, and its free part
 * would be stranded. So it goes now, and the tensor gets handles of its own.
 * Returns false if that needs a wait.
 */
static bool
evict_shared_handles_locked(struct pool *pool, const struct target *target)
{
	bool is_done = true;
	uint64_t ends[] = {target->bytes.start, target->bytes.end - 1};
	for (int i = 0; i < 2; i++) {
		struct span handle;
		if (!find_shared_handle_locked(pool, target, ends[i], &handle))
			continue;
		if (segment_pages_latest(target->segment->pages, handle) >
		    pool->paging.fenced)
			is_done = false;
		else
			evict_span_locked(pool, target->segment, handle);
	}
	return is_done;
}

static CUresult
back_may_unlock(struct pool *pool, struct pool_request *request,
		struct span bytes)
{
	struct target target;
	if (!find_locked(pool, bytes, &target))
		return CUDA_SUCCESS;
	if (!evict_shared_handles_locked(pool, &target)) {
		pool->paging.counts.waits += cache_wait_may_unlock(pool);
		if (!find_locked(pool, bytes, &target))
			return CUDA_ERROR_CONTEXT_IS_DESTROYED;
		evict_shared_handles_locked(pool, &target);
	}
	return fill_locked(pool, request, &target);
}

CUresult
pool_back_tensor(struct pool *pool, struct pool_request *request,
		 struct pool_tensor *tensor)
{
	pool_lock(pool);
	CUresult result = back_may_unlock(
		pool, request,
		(struct span){tensor->address,
			      tensor->address + tensor->size_bytes});
	if (result == CUDA_SUCCESS)
		tensors_note_backed_locked(pool, tensor);
	pool_unlock(pool);
	return result;
}

static CUresult
pin_locked(struct pool *pool, struct pool_request *request, uint64_t address)
{
	struct block *block = block_find_locked(pool, address);
	if (!block || block->origin.cache != CACHE_PAGED)
		return CUDA_SUCCESS;

	CUresult result = CUDA_SUCCESS;
	struct target target;
	if (find_locked(
		    pool,
		    (struct span){address, address + block->requested_bytes},
		    &target)) {
		/* This keeps the fill from evicting the segment's own pages. */
		struct origin *origin = &target.segment->pages->origin;
		origin->cache = CACHE_PINNED;
		result = fill_locked(pool, request, &target);
		if (result != CUDA_SUCCESS)
			origin->cache = CACHE_PAGED;
	}
	if (result == CUDA_SUCCESS)
		block->origin.cache = CACHE_PINNED;
	return result;
}

CUresult
pool_pin_segment(struct pool *pool, struct pool_request *request,
		 uint64_t address)
{
	pool_lock(pool);
	CUresult result = pin_locked(pool, request, address);
	pool_unlock(pool);
	return result;
}

bool
pool_stop_paging(struct pool *pool)
{
	pool_lock(pool);
	bool was_paging = pool_is_paging(pool) && !pool->paging.is_stopped;
	pool->paging.is_stopped = true;
	pool->paging.version++;
	pool_unlock(pool);
	return was_paging;
}
