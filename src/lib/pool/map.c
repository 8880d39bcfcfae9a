#include "pool/map.h"

#include "pool/segment_pages.h"

struct map_writer {
	char *cells;
	uint64_t cell_bytes;
	uint64_t filled_bytes; /* Of the cell being drawn. */
	uint64_t live_bytes;
	size_t count;
};

static void
finish_cell(struct map_writer *writer)
{
	/* Only a wholly free or wholly live cell gets an end of the scale. */
	uint64_t digit =
		writer->live_bytes == 0 ? 0
		: writer->live_bytes == writer->filled_bytes
			? 9
			: 1 + 8 * writer->live_bytes / writer->filled_bytes;
	if (writer->count < POOL_MAP_CELLS)
		writer->cells[writer->count++] = (char)('0' + digit);
	writer->filled_bytes = 0;
	writer->live_bytes = 0;
}

static void
draw(struct map_writer *writer, uint64_t size_bytes, bool is_live)
{
	while (size_bytes > 0) {
		uint64_t bytes = min_u64(
			size_bytes, writer->cell_bytes - writer->filled_bytes);
		writer->filled_bytes += bytes;
		writer->live_bytes += is_live ? bytes : 0;
		size_bytes -= bytes;
		if (writer->filled_bytes == writer->cell_bytes)
			finish_cell(writer);
	}
}

static uint64_t
mapped_bytes(const struct pool *pool, const struct layout_segment *segment,
	     const struct range *block)
{
	const struct vmm *vmm = &pool->pages.vmm;
	uint64_t bytes = block->size_bytes;
	if (segment->absent_bytes == 0)
		return bytes;
	for (uint64_t at = round_up(block->start, vmm->page_bytes);
	     at + vmm->page_bytes <= block->start + block->size_bytes;
	     at += vmm->page_bytes)
		if (!*vmm_page_at(vmm, segment->pages->va, at))
			bytes -= vmm->page_bytes;
	return bytes;
}

/* A framework's segment shows its tensors. */
static void
draw_live(struct map_writer *writer, const struct pool *pool,
	  const struct range *range)
{
	const struct layout_segment *segment =
		layout_segment_at(&pool->tensors.layout, range->start);
	if (!segment) {
		draw(writer, range->size_bytes, true);
		return;
	}
	for (const struct range *block = segment->first; block;
	     block = block->above)
		draw(writer, mapped_bytes(pool, segment, block), !block->bins);
	draw(writer, range->size_bytes - segment->interval.size_bytes, false);
}

static void
draw_regions(struct map_writer *writer, const struct pool *pool,
	     const struct interval_set *intervals)
{
	for (struct interval *interval = interval_set_from(intervals, 0);
	     interval;
	     interval = interval_set_from(intervals, interval->start + 1)) {
		const struct region *region =
			CONTAINER_OF(interval, struct region, interval);
		for (const struct range *range = region->first; range;
		     range = range->above) {
			bool is_chunk = region->kind == REGION_VA &&
					!range->bins &&
					interval_set_find(&pool->regions.chunks,
							  range->start);
			if (range->bins == &pool->pages.unmapped || is_chunk)
				continue;
			if (range->bins || region->kind == REGION_FLOOR)
				draw(writer, range->size_bytes, false);
			else
				draw_live(writer, pool, range);
		}
	}
}

void
map_draw_locked(const struct pool *pool, struct pool_stats *stats)
{
	uint64_t held_bytes = pool->arenas[ARENA_DRIVER].held_bytes +
			      pool->arenas[ARENA_VMM].held_bytes;
	struct map_writer writer = {
		.cells = stats->peak_map,
		.cell_bytes = max_u64(held_bytes / POOL_MAP_CELLS, 1)};
	draw_regions(&writer, pool, &pool->regions.chunks);
	draw_regions(&writer, pool, &pool->regions.others);
	draw(&writer, pool->floor.reserve_bytes, false);
	writer.cells[writer.count] = '\0';
	stats->peak_map_bytes = held_bytes;
}
