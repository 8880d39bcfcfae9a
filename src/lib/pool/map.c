/* Draws the pool's memory as a row of cells, for reports. */
#include "pool/types.h"

struct pen {
	char *cells;
	uint64_t cell_bytes;
	uint64_t filled_bytes; /* Of the cell being drawn. */
	uint64_t live_bytes;
	size_t count;
};

static void
finish_cell(struct pen *pen)
{
	/* Only a wholly free or wholly live cell gets an end of the scale. */
	uint64_t digit = pen->live_bytes == 0 ? 0
			 : pen->live_bytes == pen->filled_bytes
				 ? 9
				 : 1 + 8 * pen->live_bytes / pen->filled_bytes;
	if (pen->count < POOL_MAP_CELLS)
		pen->cells[pen->count++] = (char)('0' + digit);
	pen->filled_bytes = 0;
	pen->live_bytes = 0;
}

static void
draw(struct pen *pen, uint64_t size_bytes, bool is_live)
{
	while (size_bytes > 0) {
		uint64_t bytes = min_u64(size_bytes,
					 pen->cell_bytes - pen->filled_bytes);
		pen->filled_bytes += bytes;
		pen->live_bytes += is_live ? bytes : 0;
		size_bytes -= bytes;
		if (pen->filled_bytes == pen->cell_bytes)
			finish_cell(pen);
	}
}

static void
draw_regions(struct pen *pen, const struct pool *pool,
	     const struct interval_set *spans)
{
	for (struct interval *span = interval_set_from(spans, 0); span;
	     span = interval_set_from(spans, span->start + 1)) {
		const struct region *region =
			CONTAINER_OF(span, struct region, span);
		for (const struct range *range = region->first; range;
		     range = range->above) {
			bool is_chunk =
				region->kind == REGION_SPACE && !range->bins &&
				interval_set_find(&pool->chunks, range->start);
			if (range->bins != &pool->holes && !is_chunk)
				draw(pen, range->size_bytes,
				     !range->bins &&
					     region->kind != REGION_BALLAST);
		}
	}
}

void
map_draw_locked(struct pool *pool)
{
	uint64_t held_bytes = pool->arenas[ARENA_DRIVER].held_bytes +
			      pool->arenas[ARENA_VMM].held_bytes;
	struct pen pen = {.cells = pool->figures.peak_map,
			  .cell_bytes =
				  max_u64(held_bytes / POOL_MAP_CELLS, 1)};
	draw_regions(&pen, pool, &pool->chunks);
	draw_regions(&pen, pool, &pool->regions);
	draw(&pen, pool->claimed_bytes, false);
	pen.cells[pen.count] = '\0';
	pool->figures.peak_map_bytes = held_bytes;
}
