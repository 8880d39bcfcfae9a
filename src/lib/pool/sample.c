/* Takes the pool's lock, and reads its metrics for the layers above. */
#include "pool/map.h"
#include "pool/metrics.h"
#include "stats/frameworks.h"

#define URGENT_LOCK_LIMIT_MS 500

static struct framework_stats
tensor_stats(const struct tensor_table *table, bool is_locked)
{
	struct framework_stats stats = table->stats;
	if (table->traffic == 0)
		return stats;
	stats.name = framework_names[FRAMEWORK_PYTORCH];
	stats.allocator =
		table->is_expandable ? ALLOCATOR_EXPANDABLE : "native";
	stats.is_paged = table->is_paged;
	stats.absent_bytes = table->layout.absent_bytes;
	stats.traffic = table->traffic;
	if (is_locked)
		stats.now = metrics_measure_tensors(table, SIZE_MAX);
	else
		stats.now = (struct framework_sample)FRAMEWORK_SAMPLE_UNKNOWN;
	return stats;
}

void
pool_sample_stats(struct pool *pool, bool is_urgent, struct pool_stats *stats)
{
	uint64_t limit_ms = is_urgent ? URGENT_LOCK_LIMIT_MS : UINT64_MAX;
	bool is_locked = lock_wait(&pool->lock, limit_ms);
	if (is_locked && !shards_close_locked(pool, limit_ms)) {
		lock_drop(&pool->lock);
		is_locked = false;
	}
	/* An exit may come from a signal handler, which must not allocate. */
	if (is_locked && is_urgent)
		hash_stop_growing(&pool->tensors.layout.blocks);
	if (is_locked)
		pool_catch_up_locked(pool);
	/* Counters can be read in mid-change; lists cannot be walked. */
	struct pool_sample sample = {
		.live_bytes = pool->counters.total.live_bytes,
		.held_bytes = pool->budget->held_bytes,
		.free_bytes = metrics_free_bytes_locked(pool)};
	if (is_locked)
		sample = metrics_sample_locked(pool);
	*stats = pool->metrics.peaks;
	stats->now = sample;
	stats->vmm_page_bytes = pool_page_bytes(pool);
	stats->counters = pool->counters;
	stats->peak_held_bytes = pool->budget->peak_held_bytes;
	stats->paging = pool->paging.counts;
	stats->tensors = tensor_stats(&pool->tensors, is_locked);
	if (is_locked)
		pool_unlock(pool);
}

void
pool_read_free(struct pool *pool, uint64_t *free_bytes, uint64_t *usable_bytes)
{
	pool_lock(pool);
	*free_bytes = metrics_free_bytes_locked(pool);
	*usable_bytes = metrics_usable_bytes_locked(pool);
	pool_unlock(pool);
}

void
pool_draw_map(struct pool *pool, struct pool_map *map)
{
	pool_lock(pool);
	if (pool->transfers_begun == pool->transfers_ended)
		map_draw_locked(pool, map);
	pool_unlock(pool);
}
