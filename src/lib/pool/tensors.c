/*
 * Each tensor passes through here twice, under its framework's lock. Nothing
 * here calls the driver.
 */
#include "pool/tensors.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/message.h"
#include "driver/capture.h"
#include "pool/lookup.h"
#include "pool/metrics.h"
#include "pool/segment_pages.h"

static struct segment_pages *
new_pages_locked(struct pool *pool, uint64_t address, uint64_t size_bytes)
{
	struct hash_link *link = hash_find(&pool->blocks.live, address);
	const struct block *block = link ? block_of_link(link) : NULL;
	if (!block || block->origin.cache < CACHE_PAGED ||
	    block->requested_bytes != size_bytes)
		return NULL;

	uint64_t page_bytes = pool_page_bytes(pool);
	uint64_t start = round_down(address, page_bytes);
	size_t count = (round_up(address + size_bytes, page_bytes) - start) /
		       page_bytes;
	struct segment_pages *pages =
		malloc(sizeof(*pages) + count * sizeof(*pages->stamps));
	if (!pages)
		return NULL;
	*pages = (struct segment_pages){
		.va = &((struct region *)block->range.region)->va,
		.origin = block->origin,
		.start = start,
		.shift = (unsigned)__builtin_ctzll(page_bytes),
	};
	paging_set_time_locked(pool, clock_now_ms());
	for (size_t i = 0; i < count; i++)
		pages->stamps[i] = pool->paging.clock;
	return pages;
}

void
pool_add_segment(struct pool *pool, uint64_t address, uint64_t size_bytes)
{
	pool_lock(pool);
	struct tensor_table *table = &pool->tensors;
	struct layout_segment *segment =
		layout_segment_at(&table->layout, address)
			? NULL
			: layout_add_segment(&table->layout, address,
					     size_bytes);
	if (segment)
		segment->pages = new_pages_locked(pool, address, size_bytes);
	table->is_paged |= segment && segment->pages;
	pool->paging.version++;
	pool_unlock(pool);
}

void
tensors_remove_segment_locked(struct pool *pool, uint64_t address)
{
	struct layout *layout = &pool->tensors.layout;
	struct layout_segment *segment = layout_segment_at(layout, address);
	if (!segment)
		return;
	/* Its block is about to be counted as freed in full. */
	if (segment->pages)
		counters_resize(&pool->counters, segment->pages->origin,
				(int64_t)segment->absent_bytes);
	layout_remove_segment(layout, segment);
	pool->paging.version++;
}

void
pool_remove_segment(struct pool *pool, uint64_t address)
{
	pool_lock(pool);
	tensors_remove_segment_locked(pool, address);
	pool_unlock(pool);
}

void
pool_expand_segment(struct pool *pool, uint64_t address, uint64_t size_bytes)
{
	pool_lock(pool);
	struct tensor_table *table = &pool->tensors;
	table->is_expandable = true;
	layout_add_unit(&table->layout, address, size_bytes);
	pool_unlock(pool);
}

void
pool_shrink_segment(struct pool *pool, uint64_t address)
{
	pool_lock(pool);
	layout_remove_unit(&pool->tensors.layout, address);
	pool_unlock(pool);
}

/* A page may lie under a tensor that we do not know of, so none goes again. */
__attribute__((cold)) static void
lose_track_locked(struct pool *pool, const struct layout_segment *segment)
{
	if (!segment || !segment->pages || pool->paging.is_stopped)
		return;
	pool->paging.is_stopped = true;
	message(LEVEL_WARN,
		"vrampool has lost track of the tensors on device %d, so no more pages are taken from the framework's cache",
		pool->device);
}

static void
count_locked(struct pool *pool, struct tensor_table *table,
	     struct layout_block *block, struct pool_tensor *tensor)
{
	tensor->serial = block->range.epoch = ++pool->tensor_serial;
	metrics_note_tensors_locked(pool, table);
}

void
tensors_note_backed_locked(struct pool *pool, struct pool_tensor *tensor)
{
	struct tensor_table *table = &pool->tensors;
	struct layout_block *block =
		layout_find_tensor(&table->layout, tensor->address);
	if (block && block->range.epoch == 0)
		count_locked(pool, table, block, tensor);
}

static bool
add_locked(struct pool *pool, struct pool_tensor *tensor)
{
	struct tensor_table *table = &pool->tensors;
	struct layout *layout = &table->layout;
	table->traffic++;
	pool->paging.version++;
	table->unseen_bytes =
		sub_saturating(tensor->reserved_bytes, layout->segment_bytes);
	struct layout_block *block =
		layout_add_tensor(layout, tensor->address, tensor->size_bytes);
	if (!block) {
		struct layout_segment *segment =
			layout_segment_at(layout, tensor->address);
		lose_track_locked(pool, segment);
		return !segment || !segment->pages;
	}

	block->range.epoch = 0;
	block->mark = capture_graph_count;
	const struct layout_segment *segment = block->range.region;
	if (table->is_paged && segment && segment->pages &&
	    (segment->absent_bytes > 0 || pool->paging.is_tight) &&
	    !segment_pages_suit(segment->pages, tensor->address,
				tensor->size_bytes))
		return false;
	count_locked(pool, table, block, tensor);
	return true;
}

/* The device's counters do not change, so they are not published again. */
__attribute__((flatten)) bool
pool_add_tensor(struct pool *pool, struct pool_tensor *tensor)
{
	pool_lock(pool);
	tensor->serial = 0;
	bool is_backed = add_locked(pool, tensor);
	lock_drop(&pool->lock);
	return is_backed;
}

static void
remove_locked(struct pool *pool, struct pool_tensor *tensor)
{
	struct tensor_table *table = &pool->tensors;
	struct layout *layout = &table->layout;
	struct layout_block *block =
		layout_find_tensor(layout, tensor->address);
	if (!block) {
		lose_track_locked(pool,
				  layout_segment_at(layout, tensor->address));
		return;
	}

	table->traffic++;
	pool->paging.version++;
	tensor->serial = block->range.epoch;
	tensor->size_bytes = block->range.size_bytes;
	const struct layout_segment *segment = block->range.region;
	/* A refused tensor has no serial, and nothing has used it. */
	if (table->is_paged && segment && segment->pages && tensor->serial) {
		bool is_in_graph = capture_is_under_way() ||
				   block->mark != capture_graph_count;
		segment_pages_stamp(
			segment->pages, tensor->address, tensor->size_bytes,
			is_in_graph ? STAMP_PINNED : ++pool->paging.clock);
	}
	layout_remove_tensor(layout, block);
	metrics_note_stranded(table);
}

__attribute__((flatten)) void
pool_remove_tensor(struct pool *pool, struct pool_tensor *tensor)
{
	pool_lock(pool);
	tensor->serial = 0;
	remove_locked(pool, tensor);
	lock_drop(&pool->lock);
}
