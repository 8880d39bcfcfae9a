#include "pool/map.h"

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
			if (range->bins != &pool->pages.unmapped && !is_chunk)
				draw(writer, range->size_bytes,
				     !range->bins &&
					     region->kind != REGION_FLOOR);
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
