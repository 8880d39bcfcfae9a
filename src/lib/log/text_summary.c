#include "log/text_summary.h"

#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "log/lines.h"
#include "log/text_parts.h"
#include "log/text_sleep.h"

/* With more devices than this, each gets one line of the summary. */
#define DETAILED_DEVICE_LIMIT 1

#define SHOWN_HOLDER_LIMIT 2

static void
add_framework_summary(struct buffer *out, const struct device_snapshot *device,
		      const struct framework_stats *stats, bool is_detailed)
{
	buffer_add(out, "  %-15speak ", stats->name);
	if (stats->peak_live_bytes != STAT_UNKNOWN)
		buffer_add(out, "%s of tensors, ",
			   SIZE(stats->peak_live_bytes));
	buffer_add(out, "%s held", SIZE(stats->peak_held_bytes));
	if (stats->peak_stranded_bytes != STAT_UNKNOWN)
		buffer_add(out, ", %s stranded",
			   SIZE(stats->peak_stranded_bytes));
	if (stats->allocator)
		buffer_add(out, "; allocator %s", stats->allocator);
	if (stats->is_paged)
		buffer_add(out, ", paged");

	bool is_seen = stats->at_peak.stranded_bytes != STAT_UNKNOWN;
	if (text_is_served(device, stats))
		buffer_add(out, ", served by the pool");
	else if (!is_seen)
		buffer_add(out, "; its inside is unseen");
	buffer_add(out, "\n");
	if (!is_seen || !is_detailed)
		return;

	buffer_add(out, "    at peak      ");
	text_add_framework_sample(out, &stats->at_peak);
	if (!stats->is_paged &&
	    advice_is_severe(framework_index(&stats->at_peak),
			     stats->at_peak.stranded_bytes, device->cap_bytes))
		buffer_add(out, " (severe)");
	buffer_add(out, "\n    at exit      ");
	text_add_framework_sample(out, &stats->now);
	buffer_add(out, "\n");
	if (stats->reclaims > 0)
		buffer_add(out, "    %-13s%" PRIu64 " times, giving back %s\n",
			   stats->is_paged ? "trimmed" : "emptied",
			   stats->reclaims, SIZE(stats->reclaimed_bytes));
}

static void
add_paging(struct buffer *out, const struct pool_stats *pool)
{
	const struct paging_counts *counts = &pool->paging;
	if (counts->moves == 0)
		return;
	buffer_add(out,
		   "  paging         moved %s of pages for %" PRIu64
		   " requests, and waited for the GPU %" PRIu64 " times\n",
		   SIZE(counts->moved_bytes), counts->moves, counts->waits);
}

static void
add_framework_summaries(struct buffer *out,
			const struct device_snapshot *device, bool is_detailed)
{
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		if (device->frameworks[i].name)
			add_framework_summary(out, device,
					      &device->frameworks[i],
					      is_detailed);
	add_paging(out, &device->pool);
}

/* The framework that has held most, if it counts its tensors; or NULL. */
static const struct framework_stats *
main_framework(const struct device_snapshot *device)
{
	const struct framework_stats *most = NULL;
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		const struct framework_stats *stats = &device->frameworks[i];
		if (stats->name && stats->peak_live_bytes != STAT_UNKNOWN &&
		    (!most || stats->peak_held_bytes > most->peak_held_bytes))
			most = stats;
	}
	return most;
}

static void
add_headline(struct buffer *out, const struct identity *identity,
	     const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	text_add_prefix(out, identity);
	const struct framework_stats *framework = main_framework(device);
	buffer_add(out, "device %d: peak ", device->device);
	if (framework)
		buffer_add(out, "%s of tensors, ",
			   SIZE(framework->peak_live_bytes));
	else
		buffer_add(out, "%s live, ",
			   SIZE(pool->counters.total.peak_live_bytes));
	if (framework && !framework->is_uncached)
		buffer_add(out, "%s with the cache, ",
			   SIZE(framework->peak_held_bytes));
	buffer_add(out, "%s held", SIZE(pool->peak_held_bytes));
	const struct pool_sample *worst = &pool->at_peak_fragmentation;
	bool is_severe =
		advice_is_severe(worst->fragmentation_percent,
				 worst->stranded_bytes, device->cap_bytes);
	/* Beside the tensors, the pool's index would pass for their cache's. */
	if (is_severe || !framework || framework->is_uncached)
		text_add_pool_index(out, device, "; peak fragmentation index",
				    worst);
	if (is_severe)
		buffer_add(out, " (severe)");
}

/* The libraries with the highest peaks, highest first. */
static void
add_holders(struct buffer *out, const struct device_snapshot *device)
{
	const struct counter *holders = device->pool.counters.holders;
	uint64_t shown = 0;
	for (int line = 0; line < SHOWN_HOLDER_LIMIT; line++) {
		int top = -1;
		for (int i = 0; i < HOLDER_LIMIT; i++)
			if (!(shown >> i & 1) && holders[i].allocations > 0 &&
			    (top < 0 || holders[i].peak_live_bytes >
						holders[top].peak_live_bytes))
				top = i;
		if (top < 0)
			return;
		shown |= UINT64_C(1) << top;
		buffer_add(out, "  %-15s", line == 0 ? "held by" : "");
		text_add_name(out, holders_names[top]);
		buffer_add(out, ": peak %s, %s at exit\n",
			   SIZE(holders[top].peak_live_bytes),
			   SIZE(holders[top].live_bytes));
	}
}

/* To the pool, a framework's cache is live. */
static void
add_pool(struct buffer *out, const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	const struct framework_stats *framework = main_framework(device);
	if (framework && !framework->is_uncached) {
		const struct pool_sample *worst = &pool->at_peak_fragmentation;
		if (worst->free_bytes == 0)
			return;
		buffer_add(out, "  the pool       peak index %s%%, with ",
			   PERCENT(worst->fragmentation_percent));
		text_add_free_memory(out, worst);
		buffer_add(out, "\n");
		return;
	}
	if (pool->at_peak_fragmentation.free_bytes > 0) {
		buffer_add(out, "  at that index  ");
		text_add_free_memory(out, &pool->at_peak_fragmentation);
		buffer_add(out, "\n");
	}
	buffer_add(out, "  at peak held   %s live, ",
		   SIZE(pool->at_peak_held.live_bytes));
	text_add_free_memory(out, &pool->at_peak_held);
	buffer_add(out, "\n  at exit        %s live, %s held",
		   SIZE(pool->now.live_bytes), SIZE(pool->now.held_bytes));
	text_add_host_bytes(out, device);
	text_add_pool_index(out, device, ", index", &pool->now);
	buffer_add(out, "\n");
}

static void
add_details(struct buffer *out, const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	add_framework_summaries(out, device, true);
	lines_add_summary(out, &device->lines);
	add_pool(out, device);
	add_holders(out, device);
	buffer_add(out, "  limits         cap %s of %s, floor %s, backing %s",
		   SIZE(device->cap_bytes), SIZE(device->total_bytes),
		   SIZE(device->floor_bytes), device->backing);
	if (pool->vmm_page_bytes > 0)
		buffer_add(out, ", pages of %s", SIZE(pool->vmm_page_bytes));

	buffer_add(out, "\n  context        %s\n",
		   device->is_overhead_known ? SIZE(device->overhead_bytes)
					     : "unknown, and not charged");
	if (*device->group)
		buffer_add(out,
			   "  group          limit %s; the others hold %s\n",
			   SIZE(device->group_limit_bytes),
			   SIZE(device->group_other_bytes));

	double hit_percent =
		100 * (double)pool->counters.hits /
		(double)max_u64(pool->counters.total.allocations, 1);
	buffer_add(out,
		   "  calls          allocations %" PRIu64
		   " (%s%% pool hits), frees %" PRIu64
		   ", defrag passes %" PRIu64 "\n",
		   pool->counters.total.allocations, PERCENT(hit_percent),
		   pool->counters.frees, pool->counters.passes);

	const struct refusal *refusal = &device->last_refusal;
	if (refusal->ordinal > 0)
		buffer_add(out,
			   "  refusals       %" PRIu64
			   "; the last was for %s (%s)%s\n",
			   refusal->ordinal,
			   refusal->requested_bytes
				   ? SIZE(refusal->requested_bytes)
				   : "an unknown size",
			   refusal_cause_name(refusal->cause),
			   refusal->is_recovered ? ", and the job recovered"
						 : "");
}

/* The advice for a refusal is in its own record, and may have cured more. */
static void
add_unless_given(struct buffer *out, const struct device_snapshot *device,
		 const struct advice *advice)
{
	const struct refusal *last = &device->last_refusal;
	if (last->ordinal == 0 || last->is_recovered ||
	    last->advice.id != advice->id)
		text_add_advice(out, advice);
}

/* An advice is large, so each has a block of its own and they share a slot. */
__attribute__((noinline)) static void
add_advice(struct buffer *out, const struct identity *identity,
	   const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	const struct pool_sample *worst = &pool->at_peak_fragmentation;
	if (device->peak_spilled_bytes > 0) {
		struct advice advice =
			advice_for_spill(device->peak_with_spill_bytes);
		add_unless_given(out, device, &advice);
	}
	if (device->lines.leak_line) {
		struct advice advice =
			advice_for_leak(device->lines.leak_line, false, NULL);
		add_unless_given(out, device, &advice);
	}
	if (advice_is_severe(worst->fragmentation_percent,
			     worst->stranded_bytes, device->cap_bytes)) {
		struct advice advice =
			advice_for_pool(&device->job, worst->stranded_bytes);
		add_unless_given(out, device, &advice);
	}
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		struct advice_cache peaks =
			framework_cache_peaks(&device->frameworks[i]);
		if (!advice_is_wasteful(&peaks, device->cap_bytes))
			continue;
		struct advice advice =
			advice_for_cache(&device->job, &peaks, NULL);
		add_unless_given(out, device, &advice);
	}
	if (paging_keeps_moving(pool)) {
		struct advice advice =
			advice_for_moves(device->peak_with_spill_bytes);
		add_unless_given(out, device, &advice);
	}
	struct advice advice = advice_for_frees(
		&device->job, (double)pool->counters.free_wait_us / 1e6,
		(double)(clock_now_us() - identity->started_us) / 1e6);
	add_unless_given(out, device, &advice);
}

void
text_summary(struct buffer *out, const struct identity *identity,
	     struct snapshot_source *devices, struct device_snapshot *device)
{
	while (devices->next(devices, device)) {
		add_headline(out, identity, device);
		if (devices->device_count <= DETAILED_DEVICE_LIMIT) {
			buffer_add(out, "\n");
			add_details(out, device);
		} else {
			buffer_add(out,
				   " (%s stranded); refusals %" PRIu64 "\n",
				   SIZE(device->pool.at_peak_fragmentation
						.stranded_bytes),
				   device->last_refusal.ordinal);
			add_framework_summaries(out, device, false);
			lines_add_summary(out, &device->lines);
		}
		text_add_spill_summary(out, device);
		add_advice(out, identity, device);
	}
	if (devices->device_count == 0) {
		text_add_prefix(out, identity);
		buffer_add(out, "no GPU memory was allocated by ");
	} else {
		text_add_sleep_summary(out);
		buffer_add(out, "  process        ");
	}
	text_add_process(out, identity);
	buffer_add(out, ", %s s%s\n", text_seconds(identity).text,
		   identity->ending_signal == SIGTERM ? ", stopped by SIGTERM"
						      : "");
}
