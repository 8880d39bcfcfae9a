/*
 * Each tensor passes through here twice, under its framework's lock. Nothing
 * here calls the driver.
 *
 * Between two reports, the framework's own work pushes our records out of the
 * CPU's cache. So reports that need no answer wait in a queue, until it is full
 * or anyone else takes the pool's lock.
 */
#include "pool/tensors.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/message.h"
#include "driver/capture.h"
#include "pool/lookup.h"
#include "pool/metrics.h"
#include "pool/segment_pages.h"

/* The graph mark of a tensor that is freed during a capture. */
#define MARK_IN_CAPTURE UINT64_MAX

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

/* Returns the tensor's serial. */
static uint64_t
count_locked(struct pool *pool, struct layout_block *block)
{
	block->range.epoch = ++pool->tensor_serial;
	metrics_note_tensors_locked(pool, &pool->tensors);
	return block->range.epoch;
}

void
tensors_note_backed_locked(struct pool *pool, struct pool_tensor *tensor)
{
	struct layout_block *block =
		layout_find_tensor(&pool->tensors.layout, tensor->address);
	if (block && block->range.epoch == 0)
		tensor->serial = count_locked(pool, block);
}

static bool
add_locked(struct pool *pool, const struct tensor_report *report,
	   struct pool_tensor *answer)
{
	struct tensor_table *table = &pool->tensors;
	struct layout *layout = &table->layout;
	table->traffic++;
	pool->paging.version++;
	table->unseen_bytes =
		sub_saturating(report->reserved_bytes, layout->segment_bytes);
	struct layout_block *block =
		layout_add_tensor(layout, report->address, report->size_bytes);
	if (!block) {
		struct layout_segment *segment =
			layout_segment_at(layout, report->address);
		lose_track_locked(pool, segment);
		return !segment || !segment->pages;
	}

	block->range.epoch = 0;
	block->mark = report->graph_mark;
	const struct layout_segment *segment = block->range.region;
	if (table->is_paged && segment && segment->pages &&
	    (segment->absent_bytes > 0 || pool->paging.is_tight) &&
	    !segment_pages_suit(segment->pages, report->address,
				report->size_bytes))
		return false;
	answer->serial = count_locked(pool, block);
	return true;
}

static void
remove_locked(struct pool *pool, const struct tensor_report *report,
	      struct pool_tensor *answer)
{
	struct tensor_table *table = &pool->tensors;
	struct layout *layout = &table->layout;
	struct layout_block *block =
		layout_find_tensor(layout, report->address);
	if (!block) {
		lose_track_locked(pool,
				  layout_segment_at(layout, report->address));
		return;
	}

	table->traffic++;
	pool->paging.version++;
	answer->serial = block->range.epoch;
	answer->size_bytes = block->range.size_bytes;
	const struct layout_segment *segment = block->range.region;
	/* A refused tensor has no serial, and nothing has used it. */
	if (table->is_paged && segment && segment->pages && answer->serial) {
		bool is_in_graph = block->mark != report->graph_mark;
		segment_pages_stamp(
			segment->pages, report->address, answer->size_bytes,
			is_in_graph ? STAMP_PINNED : ++pool->paging.clock);
	}
	layout_remove_tensor(layout, block);
	metrics_note_stranded(table);
}

static bool
apply_locked(struct pool *pool, const struct tensor_report *report,
	     struct pool_tensor *answer)
{
	if (report->size_bytes > 0)
		return add_locked(pool, report, answer);
	remove_locked(pool, report, answer);
	return true;
}

__attribute__((flatten)) void
tensors_apply_reports_locked(struct pool *pool)
{
	struct hash *blocks = &pool->tensors.layout.blocks;
	const struct tensor_report *reports = pool->reports;
	unsigned count = pool->report_count;
	pool->report_count = 0;
	for (unsigned i = 0; i < count; i++)
		__builtin_prefetch(*hash_bucket(blocks, reports[i].address));
	for (unsigned i = 0; i < count; i++)
		apply_locked(pool, &reports[i], &(struct pool_tensor){0});
}

/*
 * A queue begins only if any tensor would have its pages. That stays true while
 * it lasts, since whoever could change it ends the queue first. Its records are
 * reserved, since the summary may be written from a signal handler.
 */
static bool
may_queue_locked(struct pool *pool)
{
	return pool->report_count > 0 ||
	       (pool_absent_bytes(pool) == 0 && !pool->paging.is_tight &&
		layout_reserve(&pool->tensors.layout, REPORT_QUEUE_LIMIT));
}

/* The device's counters do not change, so they are not published again. */
__attribute__((always_inline)) static inline bool
take_report(struct pool *pool, struct pool_tensor *tensor, uint64_t size_bytes,
	    uint64_t graph_mark)
{
	bool is_backed = true;
	lock_take(&pool->lock);
	bool must_answer = tensor->wants_serial || !may_queue_locked(pool);
	if (must_answer)
		pool_catch_up_locked(pool);
	struct tensor_report *report = &pool->reports[pool->report_count];
	*report = (struct tensor_report){tensor->address, size_bytes,
					 tensor->reserved_bytes, graph_mark};
	tensor->serial = 0;
	if (must_answer)
		is_backed = apply_locked(pool, report, tensor);
	else if (++pool->report_count == REPORT_QUEUE_LIMIT)
		pool_catch_up_locked(pool);
	pool_unlock_unpublished(pool);
	return is_backed;
}

__attribute__((hot)) bool
pool_add_tensor(struct pool *pool, struct pool_tensor *tensor)
{
	return take_report(pool, tensor, tensor->size_bytes,
			   capture_graph_count);
}

__attribute__((hot)) void
pool_remove_tensor(struct pool *pool, struct pool_tensor *tensor)
{
	take_report(pool, tensor, 0,
		    capture_is_under_way() ? MARK_IN_CAPTURE
					   : capture_graph_count);
}
