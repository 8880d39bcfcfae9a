/* The text log, for people. Scripts read the JSON one. */
#include "log/lines.h"
#include "log/text_parts.h"
#include "log/text_sleep.h"
#include "log/text_summary.h"

/* One line for each framework, as it is now. */
static void
add_frameworks(struct buffer *out, const struct framework_stats *frameworks)
{
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		const struct framework_stats *stats = &frameworks[i];
		if (!stats->name || stats->is_uncached)
			continue;
		buffer_add(out, "  %-15s", stats->name);
		text_add_framework_sample(out, &stats->now);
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

static void
text_start(struct buffer *out, const struct identity *identity)
{
	text_add_prefix(out, identity);
	buffer_add(out, "version %s in ", VRAMPOOL_VERSION);
	text_add_process(out, identity);
	buffer_add(
		out,
		"; GROWTH_MODE=%s POOL_BACKING=%s POOL_VMM_PAGE=%s POOL_FREE=%s",
		options_growth_name(&settings), backing_names[settings.backing],
		options_page_name(&settings),
		free_mode_names[settings.free_mode]);
	text_add_sleep_settings(out);
	buffer_add(out, "\n");
}

static void
text_message(struct buffer *out, const struct identity *identity,
	     enum message_level level, const char *text)
{
	text_add_prefix(out, identity);
	if (level <= LEVEL_WARN)
		buffer_add(out, level == LEVEL_WARN ? "warning: " : "error: ");
	text_add_name(out, text);
	buffer_add(out, "\n");
}

static void
text_sample(struct buffer *out, const struct identity *identity,
	    struct snapshot_source *devices)
{
	for (struct device_snapshot device; devices->next(devices, &device);) {
		const struct pool_sample *now = &device.pool.now;
		text_add_prefix(out, identity);
		buffer_add(
			out,
			"sample at %s s, device %d: %s live (peak %s), %s held",
			text_seconds(identity).text, device.device,
			SIZE(now->live_bytes),
			SIZE(device.pool.counters.total.peak_live_bytes),
			SIZE(now->held_bytes));
		text_add_host_bytes(out, &device);
		text_add_pool_index(out, &device, ", fragmentation index", now);
		buffer_add(out, " (");
		text_add_free_memory(out, now);
		buffer_add(out, ")\n");
		add_frameworks(out, device.frameworks);
	}
	text_add_waiting(out);
}

static void
text_defrag(struct buffer *out, const struct identity *identity,
	    const struct device_snapshot *before,
	    const struct device_snapshot *after, const char *trigger)
{
	text_add_prefix(out, identity);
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
	text_add_name(out, holders_names[refusal->caller]);
	const char *label = "held by";
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		if (refusal->holder_bytes[i] == 0)
			continue;
		buffer_add(out, "\n  %-15s", label);
		text_add_name(out, holders_names[i]);
		buffer_add(out, ": %s", SIZE(refusal->holder_bytes[i]));
		label = "";
	}
	buffer_add(out, "\n");
}

static void
text_oom(struct buffer *out, const struct identity *identity,
	 const struct refusal *refusal)
{
	text_add_prefix(out, identity);
	if (refusal->is_recovered) {
		buffer_add(out,
			   "device %d refused %s (%s), and the job recovered\n",
			   refusal->device, SIZE(refusal->requested_bytes),
			   refusal_cause_name(refusal->cause));
		return;
	}
	buffer_add(out,
		   "out of memory on device %d: %s was refused; cause: %s\n",
		   refusal->device,
		   refusal->requested_bytes ? SIZE(refusal->requested_bytes)
					    : "a request",
		   refusal_cause_name(refusal->cause));
	add_frameworks(out, refusal->frameworks);
	lines_add_refusal(out, &refusal->lines);
	add_refusal_holders(out, refusal);
	/* To the pool, a framework's cache is live. */
	bool has_cache =
		frameworks_fullest(refusal->frameworks) != FRAMEWORK_NONE;
	buffer_add(out, "  this process   ");
	if (!has_cache)
		buffer_add(out, "%s live, ", SIZE(refusal->pool.live_bytes));
	buffer_add(out, "%s held, ", SIZE(refusal->pool.held_bytes));
	if (refusal->spilled_bytes > 0)
		buffer_add(out, "%s spilled, ", SIZE(refusal->spilled_bytes));
	buffer_add(out, "cap %s\n", SIZE(refusal->cap_bytes));
	if (refusal->group_other_bytes > 0)
		buffer_add(out, "  its group      the others hold %s\n",
			   SIZE(refusal->group_other_bytes));
	if (!has_cache || refusal->pool.free_bytes > 0) {
		buffer_add(out, "  its pool       ");
		text_add_free_memory(out, &refusal->pool);
		buffer_add(out, "\n");
	}
	buffer_add(
		out,
		"  the card       %s free of %s; other processes and contexts hold %s\n",
		SIZE(refusal->card_free_bytes), SIZE(refusal->total_bytes),
		SIZE(refusal->other_bytes));
	text_add_advice(out, &refusal->advice);
}

const struct format text_format = {text_start,   text_message, text_sample,
				   text_summary, text_defrag,  text_oom,
				   text_sleep,   text_wake};
