#include "stats/frameworks.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"

/* Fewer moves than this are a job's start, whatever their size. */
#define CHURN_LEAST_MOVES 10

void
frameworks_init(struct framework_records *records, int device)
{
	*records = (struct framework_records){.device = device,
					      .quiet_since_ms = clock_now_ms()};
	records->lock = (struct mutex)MUTEX(LOCK_LEAF);
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		records->stats[i] = (struct framework_stats){
			.now = FRAMEWORK_SAMPLE_UNKNOWN,
			.at_peak = FRAMEWORK_SAMPLE_UNKNOWN,
			.peak_live_bytes = STAT_UNKNOWN,
			.peak_held_bytes = STAT_UNKNOWN,
			.peak_stranded_bytes = STAT_UNKNOWN,
		};
}

uint64_t
frameworks_quiet_ms(struct framework_records *records)
{
	mutex_lock(&records->lock);
	uint64_t quiet_ms = clock_now_ms() - records->quiet_since_ms;
	mutex_unlock(&records->lock);
	return quiet_ms;
}

/* The job may reset a framework's peaks, so ours only rise. */
static void
raise_peak(uint64_t *peak, uint64_t shown_peak, uint64_t now)
{
	uint64_t value = shown_peak != STAT_UNKNOWN ? shown_peak : now;
	if (value != STAT_UNKNOWN && (*peak == STAT_UNKNOWN || value > *peak))
		*peak = value;
}

bool
framework_is_higher(const struct framework_sample *now,
		    const struct framework_sample *peak)
{
	if (peak->live_bytes == STAT_UNKNOWN)
		return true;
	return now->held_bytes != peak->held_bytes
		       ? now->held_bytes > peak->held_bytes
		       : now->live_bytes > peak->live_bytes;
}

static void
note_traffic_locked(struct framework_records *records, enum framework framework,
		    uint64_t traffic)
{
	if (records->stats[framework].traffic != traffic)
		records->quiet_since_ms = clock_now_ms();
	records->stats[framework].traffic = traffic;
}

void
frameworks_record(struct framework_records *records, enum framework framework,
		  const struct reading *reading)
{
	mutex_lock(&records->lock);
	struct framework_stats *stats = &records->stats[framework];
	const struct framework_sample *now = &reading->now;
	stats->name = framework_names[framework];
	stats->allocator = reading->allocator;
	stats->is_uncached = reading->is_uncached;
	stats->now = *now;
	stats->limit_bytes = reading->limit_bytes;
	note_traffic_locked(records, framework, reading->traffic);
	if (framework_is_higher(now, &stats->at_peak))
		stats->at_peak = *now;
	raise_peak(&stats->peak_live_bytes, reading->peak_live_bytes,
		   now->live_bytes);
	raise_peak(&stats->peak_held_bytes, reading->peak_held_bytes,
		   now->held_bytes);
	mutex_unlock(&records->lock);
}

void
frameworks_note_emptied(struct framework_records *records,
			enum framework framework, uint64_t bytes)
{
	mutex_lock(&records->lock);
	records->stats[framework].reclaims += bytes > 0;
	records->stats[framework].reclaimed_bytes += bytes;
	mutex_unlock(&records->lock);
}

void
frameworks_note_exit(struct framework_records *records,
		     const struct pool_stats *pool)
{
	if (!pool->tensors.name)
		return;
	mutex_lock(&records->lock);
	records->stats[FRAMEWORK_PYTORCH].now = pool->tensors.now;
	records->is_exiting = true;
	mutex_unlock(&records->lock);
}

static void
copy_stats(struct framework_records *records, const struct pool_stats *pool,
	   struct framework_stats *stats)
{
	bool is_locked = mutex_lock_within(&records->lock, 500);
	memcpy(stats, records->stats, sizeof(records->stats));
	if (pool->tensors.name) {
		const struct framework_stats *own =
			&records->stats[FRAMEWORK_PYTORCH];
		struct framework_stats *seen = &stats[FRAMEWORK_PYTORCH];
		*seen = pool->tensors;
		seen->reclaims += own->reclaims;
		seen->reclaimed_bytes += own->reclaimed_bytes;
		if (records->is_exiting)
			seen->now = own->now;
		if (is_locked)
			note_traffic_locked(records, FRAMEWORK_PYTORCH,
					    seen->traffic);
	}
	if (is_locked)
		mutex_unlock(&records->lock);
}

static bool
needs_polling(const struct pool_stats *pool, enum framework framework)
{
	/* Of PyTorch's allocators, only the stream-ordered one is silent. */
	return framework != FRAMEWORK_PYTORCH ||
	       (!pool->tensors.name &&
		pool->counters.routes[ROUTE_ORDERED].allocations > 0);
}

void
frameworks_read(struct framework_records *records,
		const struct pool_stats *pool, struct framework_stats *stats)
{
	copy_stats(records, pool, stats);
	struct counter taken[FRAMEWORK_COUNT + 1] = {0};
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		const struct counter *holder = &pool->counters.holders[i];
		if (holder->allocations == 0)
			continue;
		struct counter *sum = &taken[holders_framework(i)];
		sum->live_bytes += holder->live_bytes;
		sum->peak_live_bytes += holder->peak_live_bytes;
		sum->allocations += holder->allocations;
	}
	unsigned polled = 0;
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		if (taken[i].allocations > 0)
			stats[i].name = framework_names[i];
		if (stats[i].name) {
			records->users |= 1U << i;
			polled |= (unsigned)needs_polling(pool, i) << i;
		}
		if (stats[i].now.held_bytes == STAT_UNKNOWN) {
			stats[i].now.held_bytes = taken[i].live_bytes;
			stats[i].peak_held_bytes = taken[i].peak_live_bytes;
		}
	}
	records->polled = polled;
}

uint64_t
framework_free_bytes(const struct framework_sample *sample)
{
	return sample->live_bytes == STAT_UNKNOWN ||
			       sample->held_bytes == STAT_UNKNOWN
		       ? STAT_UNKNOWN
		       : sub_saturating(sample->held_bytes, sample->live_bytes);
}

double
framework_index(const struct framework_sample *sample)
{
	uint64_t free_bytes = framework_free_bytes(sample);
	if (free_bytes == STAT_UNKNOWN ||
	    sample->largest_free_bytes == STAT_UNKNOWN)
		return -1;
	return 100 *
	       (double)sub_saturating(free_bytes, sample->largest_free_bytes) /
	       (double)max_u64(free_bytes, 1);
}

uint64_t
framework_cached_bytes(const struct framework_stats *stats)
{
	uint64_t free_bytes = framework_free_bytes(&stats->now);
	return !stats->name || stats->is_uncached || free_bytes == STAT_UNKNOWN
		       ? 0
		       : free_bytes;
}

bool
framework_is_arena(const struct framework_stats *stats)
{
	return stats->allocator &&
	       strcmp(stats->allocator, ALLOCATOR_ARENA) == 0;
}

static uint64_t
known(uint64_t bytes)
{
	return bytes == STAT_UNKNOWN ? 0 : bytes;
}

struct advice_cache
framework_cache_now(const struct framework_stats *stats)
{
	return (struct advice_cache){
		.name = stats->is_uncached ? NULL : stats->name,
		.allocator = stats->allocator,
		.is_paged = stats->is_paged,
		.live_bytes = known(stats->now.live_bytes),
		.held_bytes = known(stats->now.held_bytes),
		.stranded_bytes = known(stats->now.stranded_bytes),
	};
}

struct advice_cache
framework_cache_peaks(const struct framework_stats *stats)
{
	struct advice_cache cache = framework_cache_now(stats);
	cache.live_bytes = known(stats->peak_live_bytes);
	cache.held_bytes = known(stats->peak_held_bytes);
	cache.stranded_bytes = known(stats->peak_stranded_bytes);
	return cache;
}

uint64_t
frameworks_cached_bytes(const struct framework_stats *all)
{
	uint64_t bytes = 0;
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		bytes += framework_cached_bytes(&all[i]);
	return bytes;
}

enum framework
frameworks_fullest(const struct framework_stats *all)
{
	enum framework fullest = FRAMEWORK_NONE;
	uint64_t most_bytes = 0;
	for (enum framework i = 0; i < FRAMEWORK_COUNT; i++) {
		if (framework_cached_bytes(&all[i]) > most_bytes) {
			most_bytes = framework_cached_bytes(&all[i]);
			fullest = i;
		}
	}
	return fullest;
}

bool
paging_keeps_moving(const struct pool_stats *pool)
{
	const struct paging_counts *counts = &pool->paging;
	return counts->moves >= CHURN_LEAST_MOVES &&
	       counts->moved_bytes >= pool->peak_held_bytes / 2 &&
	       counts->last_move_traffic >= pool->tensors.traffic / 2;
}
