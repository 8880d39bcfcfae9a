#include "pool/metrics.h"

#include "pool/map.h"
#include "stats/frameworks.h"

/* The peak index ignores moments with less free memory than this. */
#define INDEX_LEAST_FREE_BYTES (64 * MIB)

/* A walk is not worth a smaller rise in the peak index. */
#define INDEX_TOLERANCE 0.5

/*
 * Finding the largest run visits every pending range. Each change earns a few
 * visits, which keeps the cost per request constant.
 */
#define VISITS_PER_CHANGE 16
#define VISIT_DEBT_LIMIT 65536

/* The largest of these many large free blocks is within 3% of the truth. */
#define LOOK_LIMIT 64

uint64_t
metrics_free_bytes_locked(const struct pool *pool)
{
	/* A paged block uses less than its size. */
	uint64_t free_bytes = pool_absent_bytes(pool);
	for (int i = 0; i < ARENA_COUNT; i++)
		free_bytes +=
			pool->arenas[i].held_bytes - pool->arenas[i].used_bytes;
	return free_bytes;
}

struct pending_totals
metrics_pending_locked(const struct pool *pool)
{
	const struct stream_caches *streams = &pool->streams;
	return streams->last
		       ? pending_totals_with(streams->totals, streams->last)
		       : streams->totals;
}

uint64_t
metrics_ready_bytes_locked(const struct pool *pool)
{
	return metrics_free_bytes_locked(pool) -
	       metrics_pending_locked(pool).bytes;
}

uint64_t
metrics_stranded_bytes_locked(const struct pool *pool)
{
	uint64_t bytes = metrics_pending_locked(pool).stranded_bytes;
	for (int i = 0; i < ARENA_COUNT; i++) {
		const struct arena *arena = &pool->arenas[i];
		bytes += arena->busy_chunk_count * arena->chunk_bytes +
			 arena->ready.large.free_bytes -
			 arena->ready.large.releasable_bytes;
	}
	return bytes - pool->blocks.chunk_used_bytes;
}

static uint64_t
largest_in(const struct bins *bins, size_t look_limit)
{
	const struct range *range = bins_largest(bins, look_limit);
	return range ? range->size_bytes : 0;
}

/* The floor's pieces count as one block, as does what is being moved. */
static uint64_t
largest_outside_bins(const struct pool *pool)
{
	return max_u64(
		max_u64(pool->segments.floor_bytes, pool->floor.reserve_bytes),
		pool->pages.transfer_bytes);
}

/* No more than the largest free block. */
static uint64_t
largest_at_least(const struct pool *pool, const struct stream_cache *last)
{
	uint64_t bytes = largest_outside_bins(pool);
	for (int i = 0; i < ARENA_COUNT; i++) {
		bytes = max_u64(bytes,
				largest_in(&pool->arenas[i].ready.large, 1));
		if (last)
			bytes = max_u64(bytes,
					largest_in(&last->lists[i].large, 1));
	}
	return bytes;
}

/* Only a run that has a pending range can be longer than one range. */
static uint64_t
largest_in_arena_locked(const struct pool *pool, enum arena_kind kind)
{
	const struct arena *arena = &pool->arenas[kind];
	uint64_t bytes = max_u64(largest_in(&arena->ready.large, LOOK_LIMIT),
				 largest_in(&arena->ready.medium, 1));
	/* A chunk with no live block is whole, whatever slabs it has kept. */
	if (arena->chunk_count > arena->busy_chunk_count)
		bytes = max_u64(bytes, arena->chunk_bytes);
	if (metrics_pending_locked(pool).bytes == 0)
		return bytes;
	LIST_FOR_EACH (link, &pool->streams.all) {
		const struct free_lists *lists = &cache_of(link)->lists[kind];
		bytes = max_u64(bytes, heap_longest_run(&lists->large,
							&arena->ready.large));
		bytes = max_u64(bytes, largest_in(&lists->medium, 1));
	}
	return bytes;
}

static uint64_t
largest_locked(const struct pool *pool)
{
	uint64_t bytes = largest_outside_bins(pool);
	for (int i = 0; i < ARENA_COUNT; i++)
		bytes = max_u64(bytes, largest_in_arena_locked(pool, i));
	return bytes;
}

static double
index_of(uint64_t largest_bytes, uint64_t free_bytes)
{
	if (largest_bytes >= free_bytes)
		return 0;
	return 100 * (1 - (double)largest_bytes / (double)free_bytes);
}

static struct pool_sample
measure_locked(const struct pool *pool)
{
	struct pool_sample sample = {
		.live_bytes = pool->counters.total.live_bytes,
		.held_bytes = pool->budget->held_bytes,
		.free_bytes = metrics_free_bytes_locked(pool),
		.largest_free_bytes = largest_locked(pool),
		.stranded_bytes = metrics_stranded_bytes_locked(pool),
	};
	sample.fragmentation_percent =
		index_of(sample.largest_free_bytes, sample.free_bytes);
	return sample;
}

/* Of the moments at peak held, the one with most live bytes is kept. */
static bool
is_peak_held(const struct pool *pool)
{
	const struct pool_sample *peak = &pool->metrics.peaks.at_peak_held;
	uint64_t held_bytes = pool->budget->held_bytes;
	return held_bytes > peak->held_bytes ||
	       (held_bytes == peak->held_bytes &&
		pool->counters.total.live_bytes > peak->live_bytes);
}

static void
record_locked(struct pool *pool, const struct pool_sample *sample)
{
	struct pool_stats *stats = &pool->metrics.peaks;
	if (is_peak_held(pool))
		stats->at_peak_held = *sample;
	if (sample->free_bytes >= INDEX_LEAST_FREE_BYTES &&
	    sample->fragmentation_percent >
		    stats->at_peak_fragmentation.fragmentation_percent)
		stats->at_peak_fragmentation = *sample;
}

/* A change cuts the largest block, or adds free memory, by no more than its
 * size. */
uint64_t
metrics_index_margin_bytes(const struct pool *pool,
			   const struct stream_cache *cache,
			   int64_t taken_bytes)
{
	uint64_t free_bytes =
		metrics_free_bytes_locked(pool) - (uint64_t)taken_bytes;
	if (free_bytes < INDEX_LEAST_FREE_BYTES)
		return INDEX_LEAST_FREE_BYTES - free_bytes;
	double bar = pool->metrics.peaks.at_peak_fragmentation
			     .fragmentation_percent +
		     INDEX_TOLERANCE;
	double margin = (double)largest_at_least(pool, cache) -
			(1 - bar / 100) * (double)free_bytes;
	return margin < 0 ? 0 : (uint64_t)margin + 1;
}

static bool
pay_for_walk_locked(struct pool *pool)
{
	uint64_t visits =
		pool->streams.count + metrics_pending_locked(pool).large_count;
	bool can_pay = visits <= VISIT_DEBT_LIMIT - pool->metrics.walk_debt;
	pool->metrics.walk_debt += can_pay ? visits : 0;
	return can_pay;
}

/*
 * Drawing walks every range, so it waits for a clearly higher peak: of live
 * memory, or at that peak, of the tensors inside a framework's cache.
 */
static void
note_map_locked(struct pool *pool)
{
	struct metrics *metrics = &pool->metrics;
	uint64_t live_bytes = pool->counters.total.live_bytes;
	uint64_t tensor_bytes = pool->tensors.layout.live_bytes;
	uint64_t step_bytes = metrics->map_live_bytes / 32;
	bool is_higher = live_bytes > metrics->map_live_bytes + step_bytes;
	bool is_fuller = live_bytes + step_bytes >= metrics->map_live_bytes &&
			 tensor_bytes > metrics->map_tensor_bytes + step_bytes;
	if (pool->transfers_begun != pool->transfers_ended ||
	    !(is_higher || is_fuller))
		return;
	if (is_higher)
		metrics->map_live_bytes = live_bytes;
	metrics->map_tensor_bytes = tensor_bytes;
	map_draw_locked(pool, &metrics->peaks.peak_map);
}

/* A free block that is partly absent counts only as far as memory is free. */
struct framework_sample
metrics_measure_tensors(const struct tensor_table *table, size_t look_limit)
{
	const struct layout *layout = &table->layout;
	return (struct framework_sample){
		.live_bytes = layout->live_bytes,
		.held_bytes = tensor_table_held_bytes(table),
		.largest_free_bytes =
			min_u64(layout_largest_free_bytes(layout, look_limit),
				tensor_table_free_bytes(table)),
		.stranded_bytes = metrics_tensor_stranded_bytes(table),
	};
}

void
metrics_note_tensor_peak_locked(struct pool *pool, struct tensor_table *table)
{
	struct framework_stats *peaks = &table->stats;
	struct framework_sample now =
		metrics_measure_tensors(table, LOOK_LIMIT);
	if (framework_is_higher(&now, &peaks->at_peak))
		peaks->at_peak = now;
	peaks->peak_held_bytes = peaks->at_peak.held_bytes;
	peaks->peak_live_bytes =
		max_u64(peaks->peak_live_bytes, now.live_bytes);
	note_map_locked(pool);
}

void
metrics_note_locked(struct pool *pool)
{
	pool->metrics.unnoted_bytes = 0;
	pool->metrics.note_after_bytes =
		max_u64(metrics_free_bytes_locked(pool) / 64, 8 * MIB);
	pool->metrics.walk_debt =
		sub_saturating(pool->metrics.walk_debt, VISITS_PER_CHANGE);
	bool is_peak = is_peak_held(pool);
	note_map_locked(pool);
	if (!is_peak &&
	    metrics_index_margin_bytes(pool, pool->streams.last, 0) > 0)
		return;

	if (pay_for_walk_locked(pool)) {
		struct pool_sample sample = measure_locked(pool);
		record_locked(pool, &sample);
	} else if (is_peak) {
		/* The counts are exact; the shape is the last one measured. */
		struct pool_sample *peak = &pool->metrics.peaks.at_peak_held;
		peak->live_bytes = pool->counters.total.live_bytes;
		peak->held_bytes = pool->budget->held_bytes;
		peak->free_bytes = metrics_free_bytes_locked(pool);
		peak->largest_free_bytes =
			min_u64(peak->largest_free_bytes, peak->free_bytes);
		peak->stranded_bytes =
			min_u64(peak->stranded_bytes, peak->free_bytes);
		peak->fragmentation_percent =
			index_of(peak->largest_free_bytes, peak->free_bytes);
	}
}

struct pool_sample
metrics_sample_locked(struct pool *pool)
{
	struct pool_sample sample = measure_locked(pool);
	record_locked(pool, &sample);
	return sample;
}
