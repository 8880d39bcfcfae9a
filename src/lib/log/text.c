/* The text log, for people. Scripts read the JSON one. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/advice.h"
#include "base/clock.h"
#include "base/units.h"
#include "log/format.h"
#include "log/lines.h"

#define SIZE(bytes) units_bytes(bytes).text
#define PERCENT(value) units_decimal(value, 1).text

/* With more devices than this, each gets one line of the summary. */
#define DETAILED_DEVICE_LIMIT 1

#define SHOWN_HOLDER_LIMIT 2

/* A name from outside must not move the terminal's cursor. */
static void
add_name(struct buffer *out, const char *name)
{
	for (; *name; name++)
		buffer_add(out, "%c",
			   (unsigned char)*name < ' ' || *name == 0x7f ? '?'
								       : *name);
}

static void
add_prefix(struct buffer *out, const struct identity *identity)
{
	buffer_add(out, "vrampool[%d]: ", identity->pid);
}

static void
add_process(struct buffer *out, const struct identity *identity)
{
	add_name(out, identity->program);
	buffer_add(out, " on ");
	add_name(out, identity->host);
	if (identity->rank >= 0)
		buffer_add(out, ", rank %d", identity->rank);
}

static struct units_text
seconds_of(const struct identity *identity)
{
	return units_decimal(
		(double)(clock_now_us() - identity->started_us) / 1e6, 1);
}

static void
add_free_memory(struct buffer *out, const struct pool_sample *sample)
{
	buffer_add(out, "%s free, largest %s, %s stranded",
		   SIZE(sample->free_bytes), SIZE(sample->largest_free_bytes),
		   SIZE(sample->stranded_bytes));
}

static void
add_framework_sample(struct buffer *out, const struct framework_sample *sample)
{
	if (sample->live_bytes != STAT_UNKNOWN)
		buffer_add(out, "%s live, ", SIZE(sample->live_bytes));
	buffer_add(out, "%s held", SIZE(sample->held_bytes));
	if (sample->stranded_bytes != STAT_UNKNOWN)
		buffer_add(out, ", %s stranded", SIZE(sample->stranded_bytes));
	if (framework_index(sample) >= 0)
		buffer_add(out, ", largest free %s, index %s%%",
			   SIZE(sample->largest_free_bytes),
			   PERCENT(framework_index(sample)));
	else if (sample->stranded_bytes == STAT_UNKNOWN)
		buffer_add(out, "; its inside is unseen");
}

/* One line for each framework, as it is now. */
static void
add_frameworks(struct buffer *out, const struct framework_stats *frameworks)
{
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		const struct framework_stats *stats = &frameworks[i];
		if (!stats->name || stats->is_uncached)
			continue;
		buffer_add(out, "  %-15s", stats->name);
		add_framework_sample(out, &stats->now);
		/* The framework's own message counts these as its free memory.
		 */
		if (stats->absent_bytes > 0)
			buffer_add(
				out,
				"\n  %-15s%s more is reserved, but has no memory behind it",
				"", SIZE(stats->absent_bytes));
		buffer_add(out, "\n");
	}
}

static bool
is_served(const struct device_snapshot *device,
	  const struct framework_stats *stats)
{
	return stats->is_uncached &&
	       strcmp(device->ordered_backing, "vmm") == 0;
}

/* Under a cache that is not ours, an index of 0 says nothing about the job. */
static void
add_pool_index(struct buffer *out, const struct device_snapshot *device,
	       const char *label, const struct pool_sample *sample)
{
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		if (device->frameworks[i].name &&
		    !is_served(device, &device->frameworks[i]) &&
		    sample->fragmentation_percent < 0.05)
			return;
	buffer_add(out, "%s %s%%", label,
		   PERCENT(sample->fragmentation_percent));
}

static void
add_framework_summary(struct buffer *out, const struct device_snapshot *device,
		      const struct framework_stats *stats, bool is_detailed)
{
	buffer_add(out, "  %-15speak ", stats->name);
	if (stats->peak_live_bytes != STAT_UNKNOWN)
		buffer_add(out, "%s live, ", SIZE(stats->peak_live_bytes));
	buffer_add(out, "%s held", SIZE(stats->peak_held_bytes));
	if (stats->peak_stranded_bytes != STAT_UNKNOWN)
		buffer_add(out, ", %s stranded",
			   SIZE(stats->peak_stranded_bytes));
	if (stats->allocator)
		buffer_add(out, "; allocator %s", stats->allocator);
	if (stats->is_paged)
		buffer_add(out, ", paged");

	bool is_seen = stats->at_peak.stranded_bytes != STAT_UNKNOWN;
	if (is_served(device, stats))
		buffer_add(out, ", served by the pool");
	else if (!is_seen)
		buffer_add(out, "; its inside is unseen");
	buffer_add(out, "\n");
	if (!is_seen || !is_detailed)
		return;

	buffer_add(out, "    at peak      ");
	add_framework_sample(out, &stats->at_peak);
	if (!stats->is_paged &&
	    advice_is_severe(framework_index(&stats->at_peak),
			     stats->at_peak.stranded_bytes, device->cap_bytes))
		buffer_add(out, " (severe)");
	buffer_add(out, "\n    at exit      ");
	add_framework_sample(out, &stats->now);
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
	if (paging_keeps_moving(pool))
		buffer_add(
			out,
			"  try            the job keeps moving pages, which costs time; give it more memory, or compare PYTORCH_ALLOC_CONF=expandable_segments:True and POOL_FRAMEWORK=takeover\n");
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

static void
text_start(struct buffer *out, const struct identity *identity)
{
	add_prefix(out, identity);
	buffer_add(out, "version %s in ", VRAMPOOL_VERSION);
	add_process(out, identity);
	buffer_add(
		out,
		"; GROWTH_MODE=%s POOL_BACKING=%s POOL_VMM_PAGE=%s POOL_FREE=%s\n",
		options_growth_name(&settings), backing_names[settings.backing],
		options_page_name(&settings),
		free_mode_names[settings.free_mode]);
}

static void
text_message(struct buffer *out, const struct identity *identity,
	     enum message_level level, const char *text)
{
	add_prefix(out, identity);
	if (level <= LEVEL_WARN)
		buffer_add(out, level == LEVEL_WARN ? "warning: " : "error: ");
	add_name(out, text);
	buffer_add(out, "\n");
}

static void
text_sample(struct buffer *out, const struct identity *identity,
	    struct snapshot_source *devices)
{
	for (struct device_snapshot device; devices->next(devices, &device);) {
		const struct pool_sample *now = &device.pool.now;
		add_prefix(out, identity);
		buffer_add(
			out,
			"sample at %s s, device %d: %s live (peak %s), %s held",
			seconds_of(identity).text, device.device,
			SIZE(now->live_bytes),
			SIZE(device.pool.counters.total.peak_live_bytes),
			SIZE(now->held_bytes));
		add_pool_index(out, &device, ", fragmentation index", now);
		buffer_add(out, " (");
		add_free_memory(out, now);
		buffer_add(out, ")\n");
		add_frameworks(out, device.frameworks);
	}
}

static void
add_headline(struct buffer *out, const struct identity *identity,
	     const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	add_prefix(out, identity);
	buffer_add(out, "device %d: peak %s live, %s held", device->device,
		   SIZE(pool->counters.total.peak_live_bytes),
		   SIZE(pool->peak_held_bytes));
	add_pool_index(out, device, "; peak fragmentation index",
		       &pool->at_peak_fragmentation);
	if (advice_is_severe(pool->at_peak_fragmentation.fragmentation_percent,
			     pool->at_peak_fragmentation.stranded_bytes,
			     device->cap_bytes))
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
		add_name(out, holders_names[top]);
		buffer_add(out, ": peak %s, %s at exit\n",
			   SIZE(holders[top].peak_live_bytes),
			   SIZE(holders[top].live_bytes));
	}
}

static void
add_details(struct buffer *out, const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	if (pool->at_peak_fragmentation.free_bytes > 0) {
		buffer_add(out, "  at that index  ");
		add_free_memory(out, &pool->at_peak_fragmentation);
		buffer_add(out, "\n");
	}
	buffer_add(out, "  at peak held   %s live, ",
		   SIZE(pool->at_peak_held.live_bytes));
	add_free_memory(out, &pool->at_peak_held);
	buffer_add(out, "\n  at exit        %s live, %s held",
		   SIZE(pool->now.live_bytes), SIZE(pool->now.held_bytes));
	add_pool_index(out, device, ", index", &pool->now);
	buffer_add(out, "\n");
	add_framework_summaries(out, device, true);
	lines_add_summary(out, &device->lines);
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
			   refusal->ordinal, SIZE(refusal->requested_bytes),
			   refusal_cause_name(refusal->cause),
			   refusal->is_recovered ? ", and the job recovered"
						 : "");
}

static void
text_summary(struct buffer *out, const struct identity *identity,
	     struct snapshot_source *devices)
{
	for (struct device_snapshot device; devices->next(devices, &device);) {
		add_headline(out, identity, &device);
		if (devices->device_count <= DETAILED_DEVICE_LIMIT) {
			buffer_add(out, "\n");
			add_details(out, &device);
		} else {
			buffer_add(out,
				   " (%s stranded); refusals %" PRIu64 "\n",
				   SIZE(device.pool.at_peak_fragmentation
						.stranded_bytes),
				   device.last_refusal.ordinal);
			add_framework_summaries(out, &device, false);
		}
	}
	if (devices->device_count == 0) {
		add_prefix(out, identity);
		buffer_add(out, "no GPU memory was allocated by ");
	} else {
		buffer_add(out, "  process        ");
	}
	add_process(out, identity);
	buffer_add(out, ", %s s%s\n", seconds_of(identity).text,
		   identity->ending_signal == SIGTERM ? ", stopped by SIGTERM"
						      : "");
}

static void
text_defrag(struct buffer *out, const struct identity *identity,
	    const struct device_snapshot *before,
	    const struct device_snapshot *after, const char *trigger)
{
	add_prefix(out, identity);
	buffer_add(
		out,
		"defrag (%s), device %d: index %s%% -> %s%%, largest free %s -> %s, held %s -> %s\n",
		trigger, before->device,
		PERCENT(before->pool.now.fragmentation_percent),
		PERCENT(after->pool.now.fragmentation_percent),
		SIZE(before->pool.now.largest_free_bytes),
		SIZE(after->pool.now.largest_free_bytes),
		SIZE(before->pool.now.held_bytes),
		SIZE(after->pool.now.held_bytes));
}

static void
add_refusal_holders(struct buffer *out, const struct refusal *refusal)
{
	buffer_add(out, "  asked by       ");
	add_name(out, holders_names[refusal->caller]);
	const char *label = "held by";
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		if (refusal->holder_bytes[i] == 0)
			continue;
		buffer_add(out, "\n  %-15s", label);
		add_name(out, holders_names[i]);
		buffer_add(out, ": %s", SIZE(refusal->holder_bytes[i]));
		label = "";
	}
	buffer_add(out, "\n");
}

static void
text_oom(struct buffer *out, const struct identity *identity,
	 const struct refusal *refusal)
{
	add_prefix(out, identity);
	if (refusal->is_recovered) {
		buffer_add(out,
			   "device %d refused %s (%s), and the job recovered\n",
			   refusal->device, SIZE(refusal->requested_bytes),
			   refusal_cause_name(refusal->cause));
		return;
	}
	buffer_add(out,
		   "out of memory on device %d: %s was refused; cause: %s\n",
		   refusal->device, SIZE(refusal->requested_bytes),
		   refusal_cause_name(refusal->cause));
	add_refusal_holders(out, refusal);
	add_frameworks(out, refusal->frameworks);
	lines_add_refusal(out, &refusal->lines);
	buffer_add(out, "  this process   %s live, %s held, cap %s\n",
		   SIZE(refusal->pool.live_bytes),
		   SIZE(refusal->pool.held_bytes), SIZE(refusal->cap_bytes));
	if (refusal->group_other_bytes > 0)
		buffer_add(out, "  its group      the others hold %s\n",
			   SIZE(refusal->group_other_bytes));
	buffer_add(out, "  its pool       ");
	add_free_memory(out, &refusal->pool);
	buffer_add(
		out,
		"\n  the card       %s free of %s; other processes and contexts hold %s\n",
		SIZE(refusal->card_free_bytes), SIZE(refusal->total_bytes),
		SIZE(refusal->other_bytes));
	buffer_add(out, "  try            %s\n", refusal_advice(refusal));
}

const struct format text_format = {text_start,   text_message, text_sample,
				   text_summary, text_defrag,  text_oom};
