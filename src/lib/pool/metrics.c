/* What the pool reports, and how it catches its peaks. */
#include "pool/types.h"

/* The peak index ignores moments with less free memory than this. */
#define INDEX_LEAST_FREE_BYTES (64 * MIB)

/* A walk is not worth a smaller rise in the peak index. */
#define INDEX_TOLERANCE 0.5

/*
 * Finding the largest run visits every free range. Each change earns a few
 * visits, which keeps the cost per request constant.
 */
#define VISITS_PER_CHANGE 16

#define URGENT_LOCK_LIMIT_MS 500

uint64_t
metrics_free_bytes_locked(const struct pool *pool)
{
	uint64_t free_bytes = 0;
	for (int i = 0; i < ARENA_COUNT; i++)
		free_bytes +=
			pool->arenas[i].held_bytes - pool->arenas[i].used_bytes;
	return free_bytes;
}

/* Walks the clean shelves and then each lane's. Start with 0. */
struct lists_walk {
	const struct list *link;
	int arena;
};

static const struct free_lists *
next_lists(const struct pool *pool, struct lists_walk *walk)
{
	if (walk->arena == ARENA_COUNT) {
		walk->link = walk->link ? walk->link->next : pool->caches.next;
		walk->arena = 0;
	}
	if (!walk->link)
		return &pool->arenas[walk->arena++].ready;
	if (walk->link == &pool->caches)
		return NULL;
	return &CONTAINER_OF(walk->link, struct stream_cache, in_pool)
			->lists[walk->arena++];
}

uint64_t
metrics_stranded_bytes_locked(const struct pool *pool)
{
	uint64_t bytes = pool->busy_chunk_bytes - pool->chunk_used_bytes;
	struct lists_walk walk = {0};
	for (const struct free_lists *lists; (lists = next_lists(pool, &walk));)
		bytes +=
			lists->large.free_bytes - lists->large.releasable_bytes;
	return bytes;
}

static uint64_t
top_bytes(const struct bins *bins)
{
	const struct range *top = bins_top(bins);
	return top ? top->size_bytes : 0;
}

/* No more than the largest free block. Ballast and claims count as one. */
static uint64_t
largest_at_least_locked(const struct pool *pool)
{
	uint64_t bytes =
		max_u64(pool->floor_segment_bytes, pool->reserve_bytes);
	for (int i = 0; i < ARENA_COUNT; i++) {
		bytes = max_u64(bytes, top_bytes(&pool->arenas[i].ready.large));
		if (pool->last_cache)
			bytes = max_u64(
				bytes,
				top_bytes(&pool->last_cache->lists[i].large));
	}
	return bytes;
}

static uint64_t
largest_locked(const struct pool *pool)
{
	uint64_t bytes =
		max_u64(pool->floor_segment_bytes, pool->reserve_bytes);
	struct lists_walk walk = {0};
	for (const struct free_lists *lists; (lists = next_lists(pool, &walk));)
		bytes = max_u64(bytes, heap_longest_run(&lists->large));

	uint64_t chunk_bytes = pool->arenas[ARENA_VMM].chunk_bytes;
	if (bytes >= chunk_bytes)
		return bytes;
	/* A chunk with no live block is whole, whatever slabs it has kept. */
	if (pool->chunk_bytes > pool->busy_chunk_bytes)
		return pool->arenas[ARENA_DRIVER].chunk_bytes;
	walk = (struct lists_walk){0};
	for (const struct free_lists *lists; (lists = next_lists(pool, &walk));)
		bytes = max_u64(bytes, top_bytes(&lists->medium));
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
		.live_bytes = pool->stats.now.live_bytes,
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
	const struct pool_sample *peak = &pool->stats.at_peak_held;
	uint64_t held_bytes = pool->budget->held_bytes;
	return held_bytes > peak->held_bytes ||
	       (held_bytes == peak->held_bytes &&
		pool->stats.now.live_bytes > peak->live_bytes);
}

static void
record_locked(struct pool *pool, const struct pool_sample *sample)
{
	struct pool_stats *stats = &pool->stats;
	if (is_peak_held(pool))
		stats->at_peak_held = *sample;
	if (sample->free_bytes >= INDEX_LEAST_FREE_BYTES &&
	    sample->fragmentation_percent >
		    stats->at_peak_fragmentation.fragmentation_percent)
		stats->at_peak_fragmentation = *sample;
}

static bool
may_be_peak_index(const struct pool *pool)
{
	uint64_t free_bytes = metrics_free_bytes_locked(pool);
	double bar = pool->stats.at_peak_fragmentation.fragmentation_percent +
		     INDEX_TOLERANCE;
	return free_bytes >= INDEX_LEAST_FREE_BYTES &&
	       100 * (double)largest_at_least_locked(pool) <
		       (100 - bar) * (double)free_bytes;
}

static bool
pay_for_walk_locked(struct pool *pool)
{
	uint64_t visits = pool->caches_by_stream.count;
	if (visits > pool->walk_credit)
		return false;
	struct lists_walk walk = {0};
	for (const struct free_lists *lists; (lists = next_lists(pool, &walk));)
		visits += lists->large.count;
	bool can_pay = visits <= pool->walk_credit;
	pool->walk_credit -= can_pay ? visits : pool->caches_by_stream.count;
	return can_pay;
}

void
metrics_note_locked(struct pool *pool)
{
	pool->unnoted_bytes = 0;
	pool->note_after_bytes =
		max_u64(metrics_free_bytes_locked(pool) / 64, 8 * MIB);
	pool->walk_credit = min_u64(pool->walk_credit + VISITS_PER_CHANGE,
				    VISIT_CREDIT_LIMIT);
	bool is_peak = is_peak_held(pool);
	/* Drawing walks every range, so it waits for a clearly higher peak. */
	uint64_t live_bytes = pool->stats.now.live_bytes;
	if (live_bytes >
	    pool->mapped_live_bytes + pool->mapped_live_bytes / 32) {
		pool->mapped_live_bytes = live_bytes;
		map_draw_locked(pool);
	}
	if (!is_peak && !may_be_peak_index(pool))
		return;

	if (pay_for_walk_locked(pool)) {
		struct pool_sample sample = measure_locked(pool);
		record_locked(pool, &sample);
	} else if (is_peak) {
		/* The counts are exact; the shape is the last one measured. */
		struct pool_sample *peak = &pool->stats.at_peak_held;
		peak->live_bytes = pool->stats.now.live_bytes;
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

void
pool_sample_stats(struct pool *pool, bool is_urgent, struct pool_stats *stats)
{
	if (lock_wait(&pool->lock,
		      is_urgent ? URGENT_LOCK_LIMIT_MS : UINT64_MAX)) {
		struct pool_sample sample = measure_locked(pool);
		record_locked(pool, &sample);
		*stats = pool->stats;
		stats->now = sample;
		pool_unlock(pool);
	} else {
		/* Counters can be read mid-change; lists cannot be walked. */
		*stats = pool->stats;
		stats->now.held_bytes = pool->budget->held_bytes;
		stats->now.free_bytes = metrics_free_bytes_locked(pool);
	}
	stats->peak_held_bytes = pool->budget->peak_held_bytes;
}

void
pool_read_free(struct pool *pool, uint64_t *free_bytes, uint64_t *usable_bytes)
{
	pool_lock(pool);
	*free_bytes = metrics_free_bytes_locked(pool);
	*usable_bytes = *free_bytes - metrics_stranded_bytes_locked(pool);
	pool_unlock(pool);
}

uint64_t
pool_activity(struct pool *pool)
{
	pool_lock(pool);
	uint64_t activity = pool->activity;
	pool_unlock(pool);
	return activity;
}

void
pool_read_ordered_use(struct pool *pool, struct pool_ordered_use *use)
{
	pool_lock(pool);
	*use = pool->ordered;
	use->reserved_bytes =
		pool->arenas[ARENA_VMM].held_bytes - pool->plain_vmm_bytes;
	pool_unlock(pool);
	use->peak_used_bytes = max_u64(use->peak_used_bytes, use->used_bytes);
	use->peak_reserved_bytes =
		max_u64(use->peak_reserved_bytes, use->reserved_bytes);
}

void
pool_reset_ordered_peak(struct pool *pool, bool of_reserved)
{
	pool_lock(pool);
	if (of_reserved)
		pool->ordered.peak_reserved_bytes =
			pool->arenas[ARENA_VMM].held_bytes -
			pool->plain_vmm_bytes;
	else
		pool->ordered.peak_used_bytes = pool->ordered.used_bytes;
	pool_unlock(pool);
}
