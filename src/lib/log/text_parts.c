#include "log/text_parts.h"

#include <string.h>

#include "base/clock.h"

void
text_add_name(struct buffer *out, const char *name)
{
	for (; *name; name++)
		buffer_add(out, "%c",
			   (unsigned char)*name < ' ' || *name == 0x7f ? '?'
								       : *name);
}

void
text_add_prefix(struct buffer *out, const struct identity *identity)
{
	buffer_add(out, "vrampool[%d]: ", identity->pid);
}

void
text_add_process(struct buffer *out, const struct identity *identity)
{
	text_add_name(out, identity->program);
	buffer_add(out, " on ");
	text_add_name(out, identity->host);
	if (identity->rank >= 0)
		buffer_add(out, ", rank %d", identity->rank);
}

struct units_text
text_seconds(const struct identity *identity)
{
	return units_decimal(
		(double)(clock_now_us() - identity->started_us) / 1e6, 1);
}

void
text_add_free_memory(struct buffer *out, const struct pool_sample *sample)
{
	buffer_add(out, "%s free, largest %s, %s stranded",
		   SIZE(sample->free_bytes), SIZE(sample->largest_free_bytes),
		   SIZE(sample->stranded_bytes));
}

void
text_add_framework_sample(struct buffer *out,
			  const struct framework_sample *sample)
{
	if (sample->live_bytes != STAT_UNKNOWN)
		buffer_add(out, "%s of tensors, ", SIZE(sample->live_bytes));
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

bool
text_is_served(const struct device_snapshot *device,
	       const struct framework_stats *stats)
{
	return stats->is_uncached &&
	       strcmp(device->ordered_backing, "vmm") == 0;
}

void
text_add_pool_index(struct buffer *out, const struct device_snapshot *device,
		    const char *label, const struct pool_sample *sample)
{
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		if (device->frameworks[i].name &&
		    !text_is_served(device, &device->frameworks[i]) &&
		    sample->fragmentation_percent < 0.05)
			return;
	buffer_add(out, "%s %s%%", label,
		   PERCENT(sample->fragmentation_percent));
}

void
text_add_advice(struct buffer *out, const struct advice *advice)
{
	if (advice->id == ADVICE_NONE)
		return;
	buffer_add(out, "  try            ");
	text_add_name(out, advice->text);
	buffer_add(out, "\n");
}
