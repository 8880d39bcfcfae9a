#include "device/snapshot.h"

#include <string.h>

#include "base/clock.h"
#include "common/call_gate.h"
#include "common/config.h"
#include "device/shortage.h"
#include "pool/spill.h"
#include "stats/sleep.h"

/* An arena can give nothing back, and an unpaged cache only whole segments. */
static uint64_t
releasable_bytes(struct device *device, const struct device_snapshot *snapshot)
{
	const struct pool_sample *now = &snapshot->pool.now;
	uint64_t bytes = sub_saturating(now->free_bytes, now->stranded_bytes);
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		const struct framework_stats *stats = &snapshot->frameworks[i];
		if (stats->is_paged)
			bytes += pool_evictable_bytes(device->pool);
		else if (!framework_is_arena(stats))
			bytes += sub_saturating(
				framework_cached_bytes(stats),
				framework_cache_now(stats).stranded_bytes);
	}
	return snapshot_on_card_bytes(snapshot, bytes);
}

/* It is as exact as snapshots are frequent, which is twice a second. */
static uint64_t
idle_ms(struct device *device, const struct device_snapshot *snapshot)
{
	const struct counters *counters = &snapshot->pool.counters;
	uint64_t traffic = counters->total.allocations + counters->frees + 1;
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		traffic += snapshot->frameworks[i].traffic;
	/* A job can compute for hours and allocate nothing. */
	if (call_gate_is_on())
		traffic += call_gate_activity();
	if (atomic_exchange(&device->seen_traffic, traffic) != traffic ||
	    sleep_totals.waiting_since_ms)
		device->active_ms = clock_now_ms();
	return sub_saturating(clock_now_ms(), device->active_ms);
}

void
device_snapshot(struct device *device, bool is_urgent,
		struct device_snapshot *snapshot)
{
	/* Some compilers would build a literal on the stack first. */
	memset(snapshot, 0, sizeof(*snapshot));
	snapshot->device = device->ordinal;
	snapshot->overhead_bytes = device->budget.overhead_bytes;
	snapshot->is_overhead_known = device->budget.is_overhead_known;
	snapshot->group = settings.group;
	snapshot->group_limit_bytes = options_group_limit_bytes(
		&settings, device->ordinal, device->budget.total_bytes);
	snapshot->group_other_bytes = budget_group_bytes(&device->budget);
	snapshot->uuid = device->uuid;
	snapshot->total_bytes = device->budget.total_bytes;
	snapshot->cap_bytes = device->budget.cap_bytes;
	snapshot->floor_bytes = device->floor_bytes;
	snapshot->managed_bytes = device->budget.managed_bytes;
	snapshot->sleeping_bytes = device->budget.sleeping_bytes;
	snapshot->spilled_bytes = device->budget.spilled_bytes;
	snapshot->peak_spilled_bytes = device->budget.peak_spilled_bytes;
	snapshot->spill_limit_bytes = pool_spill_limit_bytes(device->pool);
	snapshot->backing = !device->pools_plain               ? "none"
			    : device->plain_arena == ARENA_VMM ? "vmm"
							       : "driver";
	snapshot->ordered_backing = device->pools_ordered ? "vmm" : "none";
	pool_sample_stats(device->pool, is_urgent, &snapshot->pool);
	frameworks_read(&device->frameworks, &snapshot->pool,
			snapshot->frameworks);
	snapshot->peak_with_spill_bytes = snapshot->pool.peak_held_bytes;
	if (snapshot->peak_spilled_bytes > 0)
		snapshot->peak_with_spill_bytes =
			max_u64(max_u64(device->budget.peak_with_spill_bytes,
					snapshot->pool.peak_held_bytes),
				snapshot->pool.counters.total.peak_live_bytes);
	snapshot->job = shortage_job(device, &snapshot->pool);
	snapshot->releasable_bytes =
		is_urgent ? STAT_UNKNOWN : releasable_bytes(device, snapshot);
	snapshot->idle_ms =
		is_urgent ? STAT_UNKNOWN : idle_ms(device, snapshot);
	lines_read(device->ordinal, LINES_OF_RUN, &snapshot->lines);

	bool is_locked = mutex_lock_within(&device->burst.lock, 500);
	snapshot->last_refusal = device->burst.latest;
	if (is_locked)
		mutex_unlock(&device->burst.lock);
}

static bool
next_snapshot(struct snapshot_source *source, struct device_snapshot *snapshot)
{
	struct device *device = source->cursor;
	while (device && !device->is_used)
		device = device->next;
	if (!device)
		return false;
	device_snapshot(device, source->is_urgent, snapshot);
	source->cursor = device->next;
	return true;
}

struct snapshot_source
device_snapshots(bool is_urgent)
{
	struct snapshot_source source = {next_snapshot, device_first(), 0,
					 is_urgent};
	DEVICE_FOR_EACH (device)
		source.device_count += device->is_used;
	return source;
}
