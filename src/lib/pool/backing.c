/*
 * New pages are preferred to moved ones, which a later request may miss. Pages
 * inside a framework's cache come next, and spilled ones last.
 *
 * A job that has needed those is tight, and will move memory at every step. A
 * driver call costs much the same for any size, so its tensors then get one
 * large handle for each hole.
 */
#include "pool/backing.h"

#include "budget/needs.h"
#include "pool/evict.h"
#include "pool/host_pages.h"
#include "pool/pages.h"
#include "pool/reserve.h"
#include "pool/stream_cache.h"

/* A shorter hole is not worth the wait that splitting its handle may need. */
#define LARGE_LEAST_PAGES 8

/* What can be created, in whole pages. */
struct room {
	uint64_t easy_bytes; /* This leaves the card its headroom. */
	uint64_t all_bytes;
};

static CUresult
measure_room(struct pool *pool, CUcontext context, struct room *room)
{
	uint64_t card_free_bytes;
	CUresult result = context_card_free(context, &card_free_bytes);
	if (result != CUDA_SUCCESS)
		return result;
	stream_caches_note_room_locked(pool, card_free_bytes);
	uint64_t available_bytes = pool_allowed_bytes(pool);
	uint64_t spare_bytes =
		sub_saturating(card_free_bytes, pool_headroom_bytes(pool));
	*room = (struct room){
		round_down(min_u64(available_bytes, spare_bytes),
			   pool_page_bytes(pool)),
		round_down(min_u64(available_bytes, card_free_bytes),
			   pool_page_bytes(pool)),
	};
	return CUDA_SUCCESS;
}

/* The card's figure can be too low, so the driver has the last word. */
static bool
has_room(const struct pool *pool, struct room *room, uint64_t wanted_bytes)
{
	if (wanted_bytes > room->all_bytes &&
	    wanted_bytes <= pool_allowed_bytes(pool) &&
	    vmm_probe(pool->device, wanted_bytes))
		room->all_bytes = wanted_bytes;
	return wanted_bytes <= room->all_bytes;
}

static bool
allows(const struct pool *pool, struct room *room, uint64_t new_bytes,
       bool uses_headroom)
{
	return new_bytes <= room->easy_bytes ||
	       (uses_headroom && has_room(pool, room, new_bytes));
}

bool
backing_has_room(struct pool *pool, const struct pool_request *request,
		 uint64_t bytes, bool uses_headroom)
{
	struct room room;
	return measure_room(pool, request->stream.context, &room) ==
		       CUDA_SUCCESS &&
	       allows(pool, &room, bytes, uses_headroom);
}

static uint64_t
own_spare_bytes(const struct pool *pool)
{
	return pool->floor.reserve_bytes + READY_PAGES(pool)->releasable_bytes;
}

static uint64_t
spill_room_bytes(struct pool *pool, const struct pool_request *request)
{
	return request->spills ? host_pages_room_bytes(pool) : 0;
}

static CUresult
evict_lacking_locked(struct pool *pool, const struct pool_request *request,
		     uint64_t missing_bytes, uint64_t unpaged_bytes,
		     bool *uses_headroom)
{
	struct room room;
	CUresult result = measure_room(pool, request->stream.context, &room);
	if (result != CUDA_SUCCESS)
		return result;
	uint64_t spare_bytes = own_spare_bytes(pool);
	/* A job that would fit without paging must not come to move pages. */
	if (unpaged_bytes <= room.all_bytes + spare_bytes) {
		*uses_headroom = true;
		return CUDA_SUCCESS;
	}
	uint64_t lacking_bytes = sub_saturating(missing_bytes, spare_bytes);
	if (*uses_headroom && !has_room(pool, &room, lacking_bytes))
		has_room(pool, &room,
			 sub_saturating(lacking_bytes,
					evict_count_locked(
						pool, pool->paging.fenced)));

	uint64_t wanted_bytes = sub_saturating(lacking_bytes, room.easy_bytes);
	uint64_t least_bytes =
		*uses_headroom ? sub_saturating(lacking_bytes, room.all_bytes)
			       : wanted_bytes;
	least_bytes =
		sub_saturating(least_bytes, spill_room_bytes(pool, request));
	uint64_t evicted_bytes =
		wanted_bytes ? evict_locked(pool, wanted_bytes, least_bytes)
			     : 0;
	if (evicted_bytes > 0) {
		pool->paging.is_tight = true;
		pool->paging.counts.moves++;
		pool->paging.counts.last_move_traffic = pool->tensors.traffic;
		pool->paging.counts.moved_bytes +=
			min_u64(evicted_bytes, wanted_bytes);
	}
	return evicted_bytes < least_bytes ? CUDA_ERROR_OUT_OF_MEMORY
					   : CUDA_SUCCESS;
}

/* Room that a job of a higher priority waits for is not ours to count on. */
static uint64_t
host_share_bytes(const struct pool *pool, const struct room *room,
		 uint64_t new_bytes, uint64_t host_room_bytes)
{
	if (host_room_bytes == 0)
		return 0;
	uint64_t left_bytes = round_down(needs_spare_bytes(pool->budget),
					 pool_page_bytes(pool));
	return host_pages_share_bytes(
		sub_saturating(new_bytes, min_u64(room->all_bytes, left_bytes)),
		sub_saturating(new_bytes,
			       min_u64(room->easy_bytes, left_bytes)),
		host_room_bytes);
}

static CUresult
fill_with_pages_may_unlock(struct pool *pool,
			   const struct pool_request *request,
			   const struct holes *holes, uint64_t missing_bytes,
			   bool uses_headroom)
{
	/* A reserve is traded only for a request that can fit. */
	uint64_t host_room_bytes = spill_room_bytes(pool, request);
	if (missing_bytes <=
	    pool_allowed_bytes(pool) + own_spare_bytes(pool) + host_room_bytes)
		for (uint64_t bytes = 0, traded_bytes = 1;
		     bytes < missing_bytes && traded_bytes > 0;
		     bytes += traded_bytes)
			traded_bytes = reserve_release_one_locked(pool);

	struct room room;
	CUresult result = measure_room(pool, request->stream.context, &room);
	if (result != CUDA_SUCCESS)
		return result;
	uint64_t new_bytes =
		missing_bytes -
		min_u64(READY_PAGES(pool)->releasable_bytes,
			sub_saturating(missing_bytes, room.easy_bytes));
	uint64_t host_bytes =
		host_share_bytes(pool, &room, new_bytes, host_room_bytes);
	if (!allows(pool, &room, new_bytes - host_bytes, uses_headroom))
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct page_supply supply = {new_bytes / pool_page_bytes(pool),
				     host_bytes / pool_page_bytes(pool),
				     .may_move_more = true,
				     .keeps_lock = holes->are_absent,
				     .charges_at_once = request->is_retry};
	return pages_back_may_unlock(pool, holes->va, holes->spans,
				     holes->count, &supply);
}

static CUresult
fill_one_locked(struct pool *pool, struct va_range *va, struct span hole,
		struct span unshared)
{
	uint64_t page_bytes = pool_page_bytes(pool);
	struct span large = {max_u64(hole.start, unshared.start),
			     min_u64(hole.end, unshared.end)};
	if (large.start + LARGE_LEAST_PAGES * page_bytes > large.end)
		large = (struct span){hole.end, hole.end};
	struct span ends[] = {{hole.start, large.start}, {large.end, hole.end}};
	struct page_supply supply = {
		.new_count =
			(span_bytes(hole) - span_bytes(large)) / page_bytes,
		.keeps_lock = true};

	bool has_large = span_bytes(large) > 0;
	CUresult result = has_large ? pages_back_as_one_locked(pool, va, large)
				    : CUDA_SUCCESS;
	if (result != CUDA_SUCCESS)
		return result;
	result = pages_back_may_unlock(pool, va, ends, 2, &supply);
	if (result != CUDA_SUCCESS && has_large)
		pages_discard_locked(pool, va, large);
	return result;
}

static CUresult
fill_with_handles_locked(struct pool *pool, const struct pool_request *request,
			 const struct holes *holes, uint64_t missing_bytes,
			 bool uses_headroom)
{
	struct room room;
	CUresult result = measure_room(pool, request->stream.context, &room);
	if (result != CUDA_SUCCESS)
		return result;
	uint64_t new_bytes =
		sub_saturating(missing_bytes, own_spare_bytes(pool));
	if (!allows(pool, &room, new_bytes, uses_headroom))
		return CUDA_ERROR_OUT_OF_MEMORY;
	pages_release_locked(pool,
			     sub_saturating(missing_bytes, room.easy_bytes));

	for (size_t i = 0; i < holes->count; i++) {
		result = fill_one_locked(pool, holes->va, holes->spans[i],
					 holes->unshared);
		if (result != CUDA_SUCCESS) {
			while (i-- > 0)
				pages_discard_locked(pool, holes->va,
						     holes->spans[i]);
			break;
		}
	}
	return result;
}

static CUresult
fill_may_unlock(struct pool *pool, const struct pool_request *request,
		const struct holes *holes, uint64_t missing_bytes)
{
	bool uses_headroom = request->uses_headroom;
	if (request->spills)
		evict_spilled_locked(pool);
	if (request->may_evict) {
		uint64_t unpaged_bytes =
			pool_absent_bytes(pool) +
			(holes->are_absent ? 0 : missing_bytes);
		CUresult result =
			evict_lacking_locked(pool, request, missing_bytes,
					     unpaged_bytes, &uses_headroom);
		if (result != CUDA_SUCCESS)
			return result;
	}
	bool takes_handles = pool->paging.is_tight && !request->spills &&
			     request->origin.cache >= CACHE_PAGED;
	return (takes_handles ? fill_with_handles_locked
			      : fill_with_pages_may_unlock)(
		pool, request, holes, missing_bytes, uses_headroom);
}

CUresult
backing_fill_may_unlock(struct pool *pool, const struct pool_request *request,
			const struct holes *holes)
{
	uint64_t missing_bytes = 0;
	for (size_t i = 0; i < holes->count; i++)
		missing_bytes += span_bytes(holes->spans[i]);
	return missing_bytes == 0
		       ? CUDA_SUCCESS
		       : fill_may_unlock(pool, request, holes, missing_bytes);
}
