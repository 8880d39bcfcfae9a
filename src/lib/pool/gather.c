#include "pool/gather.h"

#include <stdlib.h>

#include "pool/stream_cache.h"

static struct range *
range_at(const struct runs *runs, uint64_t address)
{
	struct range *range = runs_from(runs, address)->first;
	while (range->start + range->size_bytes <= address)
		range = range->above;
	return range;
}

/* The free ranges under the chosen spans. */
#define FOR_EACH_CHOSEN(range, span, runs)                                     \
	for (const struct span *(span) = (runs)->chosen;                       \
	     (span) < (runs)->chosen + (runs)->chosen_count; (span)++)         \
		for (struct range * (range) = range_at(runs, (span)->start);   \
		     (range) && (range)->start < (span)->end;                  \
		     (range) = (range)->above)

/* Makes the request's stream wait for the other streams' frees. */
static bool
order_stream_locked(struct pool *pool, const struct pool_request *request,
		    const struct runs *runs)
{
	const struct stream_cache *own =
		stream_cache_of_request_locked(pool, request);
	const struct stream_cache *awaited = NULL;
	uint64_t awaited_epoch = 0;
	FOR_EACH_CHOSEN (range, span, runs) {
		const struct stream_cache *cache =
			stream_cache_of_range(pool, range);
		if (!cache || cache == own ||
		    (cache == awaited && range->epoch <= awaited_epoch))
			continue;
		if (marks_order(&cache->marks, range->epoch,
				&request->stream) != CUDA_SUCCESS)
			return false;
		awaited = cache;
		awaited_epoch = range->epoch;
	}
	return true;
}

/* Takes what has been chosen out of its bins. */
static struct view_block *
take_pieces_locked(struct pool *pool, const struct pool_request *request,
		   const struct runs *runs)
{
	size_t count = 0;
	FOR_EACH_CHOSEN (range, span, runs)
		count++;
	struct object_pool *records = &pool->blocks.records;
	struct view_block *block =
		calloc(1, sizeof(*block) + count * sizeof(*block->pieces));
	if (!block ||
	    !object_pool_reserve(records, 2 * count + RECORDS_PER_STEP) ||
	    !order_stream_locked(pool, request, runs)) {
		free(block);
		return NULL;
	}

	block->block.range.size_bytes = runs->size_bytes;
	FOR_EACH_CHOSEN (range, span, runs) {
		struct stream_cache *cache = stream_cache_of_range(pool, range);
		uint64_t start = max_u64(range->start, span->start);
		uint64_t end =
			min_u64(range->start + range->size_bytes, span->end);
		range = heap_carve(records, range, start, end - start);
		block->pieces[block->piece_count++] =
			(struct piece){range, cache};
		if (cache)
			stream_cache_count_locked(pool, cache);
	}
	return block;
}

static struct block *
join_pieces_locked(struct pool *pool, struct view_block *pieces)
{
	struct range *range = pieces->pieces[0].range;
	for (size_t i = 1; i < pieces->piece_count; i++)
		heap_join(&pool->blocks.records, range);
	free(pieces);
	return block_of(range);
}

/* Pieces are as old as their block, for those that are placed beside them. */
static struct block *
place_locked(struct pool *pool, struct view_block *block, struct view *view,
	     uint64_t address)
{
	for (size_t i = 0; i < block->piece_count; i++)
		block->pieces[i].range->epoch = pool->counters.last_serial + 1;
	block->block.range.start = address;
	view_add_block_locked(pool, view, block);
	return &block->block;
}

struct block *
gather_mapped_locked(struct pool *pool, const struct pool_request *request,
		     struct runs *runs)
{
	struct view_block *block;
	if (runs_choose_one(runs)) {
		block = take_pieces_locked(pool, request, runs);
		return block ? join_pieces_locked(pool, block) : NULL;
	}
	for (struct list *link = pool->views.all.prev; link != &pool->views.all;
	     link = link->prev) {
		struct view *view = view_of_link(link);
		if (!view_is_whole(view) ||
		    view->mapped_bytes - view->used_bytes < runs->size_bytes)
			continue;
		uint64_t address = runs_choose_window(runs, view);
		if (address) {
			block = take_pieces_locked(pool, request, runs);
			return block ? place_locked(pool, block, view, address)
				     : NULL;
		}
	}
	return NULL;
}

/* While the lock is let go, the caches must stay to take their pieces back. */
static void
hold_pieces_locked(struct pool *pool, const struct view_block *block)
{
	pool->pages.transfer_bytes += block->block.range.size_bytes;
	for (size_t i = 0; i < block->piece_count; i++)
		if (block->pieces[i].cache)
			block->pieces[i].cache->waiter_count++;
}

static void
release_pieces_locked(struct pool *pool, const struct view_block *block,
		      bool are_put_back)
{
	pool->pages.transfer_bytes -= block->block.range.size_bytes;
	for (size_t i = 0; i < block->piece_count; i++) {
		struct range *range = block->pieces[i].range;
		struct stream_cache *cache = block->pieces[i].cache;
		if (are_put_back)
			heap_free(&pool->blocks.records, range,
				  cache ? &cache->lists[ARENA_VMM].large
					: READY_PAGES(pool),
				  range->epoch);
		if (cache) {
			cache->waiter_count--;
			stream_cache_count_locked(pool, cache);
		}
	}
}

struct block *
gather_by_mapping_may_unlock(struct pool *pool,
			     const struct pool_request *request,
			     const struct runs *runs, struct view *view)
{
	struct view_block *block = take_pieces_locked(pool, request, runs);
	if (!block)
		return NULL;
	hold_pieces_locked(pool, block);
	view = view_map_may_unlock(pool, view, runs->chosen,
				   runs->chosen_count);
	release_pieces_locked(pool, block, !view);
	if (!view) {
		free(block);
		return NULL;
	}
	return place_locked(pool, block, view,
			    view->region.interval.start +
				    runs->chosen[0].start % runs->page_bytes);
}
