/* The text log, for people. Scripts read the JSON one. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/units.h"
#include "report/format.h"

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
add_free_memory(struct buffer *out, const struct pool_moment *moment)
{
	buffer_add(out, "%s free, largest %s, %s stranded",
		   SIZE(moment->free_bytes), SIZE(moment->largest_free_bytes),
		   SIZE(moment->stranded_bytes));
}

static void
text_start(struct buffer *out, const struct identity *identity,
	   const struct options *options)
{
	add_prefix(out, identity);
	buffer_add(out, "version %s in ", VRAMPOOL_VERSION);
	add_process(out, identity);
	buffer_add(out, "; GROWTH_MODE=%s POOL_BACKING=%s POOL_FREE=%s\n",
		   growth_mode_names[options->growth_mode],
		   backing_names[options->backing],
		   free_mode_names[options->free_mode]);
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
		const struct pool_moment *now = &device.pool.now;
		add_prefix(out, identity);
		buffer_add(
			out,
			"sample at %s s, device %d: %s live (peak %s), %s held, fragmentation index %s%% (",
			seconds_of(identity).text, device.device,
			SIZE(now->live_bytes),
			SIZE(device.pool.peak_live_bytes),
			SIZE(now->held_bytes),
			PERCENT(now->fragmentation_percent));
		add_free_memory(out, now);
		buffer_add(out, ")\n");
	}
}

static void
add_headline(struct buffer *out, const struct identity *identity,
	     const struct device_snapshot *device)
{
	const struct pool_figures *pool = &device->pool;
	add_prefix(out, identity);
	buffer_add(
		out,
		"device %d: peak %s live, %s held; peak fragmentation index %s%%%s",
		device->device, SIZE(pool->peak_live_bytes),
		SIZE(pool->peak_held_bytes),
		PERCENT(pool->at_peak_fragmentation.fragmentation_percent),
		snapshot_is_severe(device) ? " (severe)" : "");
}

/* The libraries with the highest peaks, highest first. */
static void
add_holders(struct buffer *out, const struct device_snapshot *device)
{
	const struct share *holders = device->pool.usage.holders;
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
		add_name(out, device->holder_names[top]);
		buffer_add(out, ": peak %s, %s at exit\n",
			   SIZE(holders[top].peak_live_bytes),
			   SIZE(holders[top].live_bytes));
	}
}

static void
add_details(struct buffer *out, const struct device_snapshot *device)
{
	const struct pool_figures *pool = &device->pool;
	if (pool->at_peak_fragmentation.free_bytes > 0) {
		buffer_add(out, "  at that index  ");
		add_free_memory(out, &pool->at_peak_fragmentation);
		buffer_add(out, "\n");
	}
	buffer_add(out, "  at peak held   %s live, ",
		   SIZE(pool->at_peak_held.live_bytes));
	add_free_memory(out, &pool->at_peak_held);
	buffer_add(out, "\n  at exit        %s live, %s held, index %s%%\n",
		   SIZE(pool->now.live_bytes), SIZE(pool->now.held_bytes),
		   PERCENT(pool->now.fragmentation_percent));
	add_holders(out, device);
	buffer_add(out, "  limits         cap %s of %s, floor %s, backing %s\n",
		   SIZE(device->cap_bytes), SIZE(device->total_bytes),
		   SIZE(device->floor_bytes), device->backing);

	buffer_add(out, "  context        %s\n",
		   device->is_overhead_known ? SIZE(device->overhead_bytes)
					     : "unknown, and not charged");
	if (*device->group)
		buffer_add(out,
			   "  group          limit %s; the others hold %s\n",
			   SIZE(device->group_limit_bytes),
			   SIZE(device->group_other_bytes));

	double hit_percent = 100 * (double)pool->hits /
			     (double)max_u64(pool->allocations, 1);
	buffer_add(out,
		   "  calls          allocations %" PRIu64
		   " (%s%% pool hits), frees %" PRIu64
		   ", defrag passes %" PRIu64 "\n",
		   pool->allocations, PERCENT(hit_percent), pool->frees,
		   pool->passes);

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
		}
	}
	if (devices->device_count == 0) {
		add_prefix(out, identity);
		buffer_add(out, "no GPU memory was allocated by ");
	} else {
		buffer_add(out, "  process        ");
	}
	add_process(out, identity);
	buffer_add(out, ", %s s\n", seconds_of(identity).text);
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
