#include "pool/map.h"

#include "pool/segment_pages.h"

struct map_writer {
	struct pool_map *map;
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
		writer->map->cells[writer->count++] = (char)('0' + digit);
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
	if (segment->absent_bytes == 0 || !segment->pages)
		return bytes;
	for (uint64_t at = round_up(block->start, vmm->page_bytes);
	     at + vmm->page_bytes <= block->start + block->size_bytes;
	     at += vmm->page_bytes)
		if (!*vmm_page_at(vmm, segment->pages->va, at))
			bytes -= vmm->page_bytes;
	return bytes;
}

static void
draw_segment(struct map_writer *writer, const struct pool *pool,
	     const struct layout_segment *segment)
{
	if (writer->count < POOL_MAP_CELLS &&
	    segment->interval.size_bytes - segment->absent_bytes >=
		    2 * writer->cell_bytes)
		writer->map->segment_starts[writer->count / 64] |=
			UINT64_C(1) << writer->count % 64;
	for (const struct range *block = segment->first; block;
	     block = block->above)
		draw(writer, mapped_bytes(pool, segment, block), !block->bins);
}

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
	draw_segment(writer, pool, segment);
	draw(writer, range->size_bytes - segment->interval.size_bytes, false);
}

/* The framework maps these itself, outside the pool. Returns their size. */
static uint64_t
draw_expandable(struct map_writer *writer, const struct pool *pool)
{
	const struct interval_set *all = &pool->tensors.layout.segments;
	uint64_t bytes = 0;
	for (struct interval *interval = interval_set_from(all, 0); interval;
	     interval = interval_set_from(all, interval->start + 1)) {
		const struct layout_segment *segment =
			layout_segment_of(interval);
		if (segment->unit_bytes == 0)
			continue;
		bytes += interval->size_bytes;
		if (writer)
			draw_segment(writer, pool, segment);
	}
	return bytes;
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
map_draw_locked(const struct pool *pool, struct pool_map *map)
{
	bool is_expandable = pool->tensors.is_expandable;
	*map = (struct pool_map){
		.size_bytes =
			pool->arenas[ARENA_DRIVER].held_bytes +
			pool->arenas[ARENA_VMM].held_bytes +
			(is_expandable ? draw_expandable(NULL, pool) : 0)};
	struct map_writer writer = {
		.map = map,
		.cell_bytes = max_u64(map->size_bytes / POOL_MAP_CELLS, 1)};
	draw_regions(&writer, pool, &pool->regions.chunks);
	draw_regions(&writer, pool, &pool->regions.others);
	if (is_expandable)
		draw_expandable(&writer, pool);
	draw(&writer, pool->floor.reserve_bytes, false);
}
