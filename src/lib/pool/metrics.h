/* metrics.h: the shape of the pool's free memory, and its peaks. */
#pragma once

#include "pool/types.h"

static inline struct pending_totals
pending_totals_of(const struct stream_cache *cache)
{
	struct pending_totals totals = {0};
	for (int i = 0; i < ARENA_COUNT; i++) {
		const struct bins *large = &cache->lists[i].large;
		totals.bytes +=
			large->free_bytes + cache->lists[i].medium.free_bytes;
		totals.stranded_bytes +=
			large->free_bytes - large->releasable_bytes;
		totals.large_count += large->count;
	}
	return totals;
}

/* The totals, with that cache's part brought up to date. */
static inline struct pending_totals
pending_totals_with(struct pending_totals totals,
		    const struct stream_cache *cache)
{
	struct pending_totals now = pending_totals_of(cache);
	totals.bytes += now.bytes - cache->counted.bytes;
	totals.stranded_bytes +=
		now.stranded_bytes - cache->counted.stranded_bytes;
	totals.large_count += now.large_count - cache->counted.large_count;
	return totals;
}

struct pending_totals metrics_pending_locked(const struct pool *pool);

/* All that is free; the part that is not pending; the part that is stranded. */
uint64_t metrics_free_bytes_locked(const struct pool *pool);
uint64_t metrics_ready_bytes_locked(const struct pool *pool);
uint64_t metrics_stranded_bytes_locked(const struct pool *pool);

/* The free memory that any request can have. */
static inline uint64_t
metrics_usable_bytes_locked(const struct pool *pool)
{
	return metrics_free_bytes_locked(pool) -
	       metrics_stranded_bytes_locked(pool);
}

/* Measures the pool, and records any peak that this shows. */
struct pool_sample metrics_sample_locked(struct pool *pool);

struct framework_sample
metrics_measure_tensors(const struct tensor_table *table, size_t look_limit);

/*
 * The least that must be taken or freed before the index can be at a new peak.
 * The caller has the lock, or an open shard with that cache, which has taken
 * that much.
 */
uint64_t metrics_index_margin_bytes(const struct pool *pool,
				    const struct stream_cache *cache,
				    int64_t taken_bytes);

/* Call after a change that may be a peak. */
void metrics_note_locked(struct pool *pool);

/* Smaller changes are added up until they could move the index visibly. */
static inline void
metrics_note_change_locked(struct pool *pool, uint64_t size_bytes,
			   bool is_alloc)
{
	struct metrics *metrics = &pool->metrics;
	const struct pool_sample *peak = &metrics->peaks.at_peak_held;
	metrics->unnoted_bytes += size_bytes;
	if (metrics->unnoted_bytes >= metrics->note_after_bytes ||
	    (is_alloc && (pool->counters.total.live_bytes > peak->live_bytes ||
			  pool->budget->held_bytes > peak->held_bytes)))
		metrics_note_locked(pool);
}

static inline uint64_t
metrics_tensor_stranded_bytes(const struct tensor_table *table)
{
	return sub_saturating(table->layout.stranded_bytes,
			      table->layout.absent_stranded_bytes);
}

static inline void
metrics_note_stranded(struct tensor_table *table)
{
	table->stats.peak_stranded_bytes =
		max_u64(table->stats.peak_stranded_bytes,
			metrics_tensor_stranded_bytes(table));
}

void metrics_note_tensor_peak_locked(struct pool *pool,
				     struct tensor_table *table);

/* Call after a new tensor. */
static inline void
metrics_note_tensors_locked(struct pool *pool, struct tensor_table *table)
{
	const struct framework_stats *peaks = &table->stats;
	metrics_note_stranded(table);
	if (table->layout.live_bytes > peaks->at_peak.live_bytes ||
	    tensor_table_held_bytes(table) > peaks->at_peak.held_bytes)
		metrics_note_tensor_peak_locked(pool, table);
}
