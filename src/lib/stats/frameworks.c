#include "stats/frameworks.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"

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

void
frameworks_record(struct framework_records *records, enum framework framework,
		  const struct reading *reading, bool is_complete)
{
	mutex_lock(&records->lock);
	struct framework_stats *stats = &records->stats[framework];
	const struct framework_sample *now = &reading->now;
	stats->name = framework_names[framework];
	stats->allocator = reading->allocator;
	stats->is_uncached = reading->is_uncached;
	if (records->traffic[framework] != reading->traffic)
		records->quiet_since_ms = clock_now_ms();
	/* While nothing moves, the last scan still holds. */
	if (is_complete || records->traffic[framework] != reading->traffic ||
	    now->held_bytes != stats->now.held_bytes)
		stats->now = *now;
	records->traffic[framework] = reading->traffic;

	if (is_complete && framework_is_higher(now, &stats->at_peak))
		stats->at_peak = *now;
	raise_peak(&stats->peak_live_bytes, reading->peak_live_bytes,
		   now->live_bytes);
	raise_peak(&stats->peak_held_bytes, reading->peak_held_bytes,
		   now->held_bytes);
	raise_peak(&stats->peak_stranded_bytes, reading->peak_stranded_bytes,
		   now->stranded_bytes);
	mutex_unlock(&records->lock);
}

void
frameworks_read(struct framework_records *records,
		const struct counters *counters, struct framework_stats *stats)
{
	bool is_locked = mutex_lock_within(&records->lock, 500);
	memcpy(stats, records->stats, sizeof(records->stats));
	if (is_locked)
		mutex_unlock(&records->lock);

	struct counter taken[FRAMEWORK_COUNT + 1] = {0};
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		const struct counter *holder = &counters->holders[i];
		if (holder->allocations == 0)
			continue;
		struct counter *sum = &taken[holders_framework(i)];
		sum->live_bytes += holder->live_bytes;
		sum->peak_live_bytes += holder->peak_live_bytes;
		sum->allocations += holder->allocations;
	}
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		if (taken[i].allocations > 0) {
			stats[i].name = framework_names[i];
			records->users |= 1U << i;
		}
		if (stats[i].now.held_bytes == STAT_UNKNOWN) {
			stats[i].now.held_bytes = taken[i].live_bytes;
			stats[i].peak_held_bytes = taken[i].peak_live_bytes;
		}
	}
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
