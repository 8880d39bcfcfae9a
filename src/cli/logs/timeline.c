#include "cli/logs/timeline.h"

#include <stdlib.h>

#include "base/units.h"
#include "cli/logs/tensor_use.h"
#include "cli/util/cli.h"

static double
higher(double a, double b)
{
	return a > b ? a : b;
}

static struct point
join(struct point early, struct point late)
{
	late.live_bytes = max_u64(early.live_bytes, late.live_bytes);
	late.held_bytes = max_u64(early.held_bytes, late.held_bytes);
	late.tensor_bytes = max_u64(early.tensor_bytes, late.tensor_bytes);
	late.with_spilled_bytes =
		max_u64(early.with_spilled_bytes, late.with_spilled_bytes);
	late.with_sleeping_bytes =
		max_u64(early.with_sleeping_bytes, late.with_sleeping_bytes);
	late.fragmentation_percent =
		higher(early.fragmentation_percent, late.fragmentation_percent);
	late.cache_fragmentation_percent =
		higher(early.cache_fragmentation_percent,
		       late.cache_fragmentation_percent);
	return late;
}

void
timeline_add_sample(struct timeline *timeline, double at_seconds,
		    const struct device_stats *stats,
		    const struct sleep_stats *sleep)
{
	struct point point = {
		.at_seconds = at_seconds,
		.live_bytes = stats->now.live_bytes,
		.held_bytes = stats->now.held_bytes,
		.with_spilled_bytes =
			stats->now.held_bytes + stats->spilled_bytes,
		.with_sleeping_bytes = stats->now.held_bytes +
				       stats->spilled_bytes +
				       stats->sleeping_bytes,
		.waited_seconds = sleep->waited_seconds,
		.fragmentation_percent = stats->now.fragmentation_percent,
	};
	for (int i = 0; i < stats->framework_count; i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		point.tensor_bytes += each->live_bytes;
		point.cache_fragmentation_percent =
			higher(point.cache_fragmentation_percent,
			       each->fragmentation_percent);
	}

	uint64_t tensor_bytes = tensor_use_of(stats).peak_tensor_bytes;
	if (tensor_bytes > timeline->tensor_peak.bytes)
		timeline->tensor_peak = (struct mark){at_seconds, tensor_bytes};
	if (stats->peak_live_bytes > timeline->live_peak.bytes)
		timeline->live_peak =
			(struct mark){at_seconds, stats->peak_live_bytes};

	struct point *points = timeline->points;
	if (timeline->samples >> timeline->doublings == TIMELINE_MAX_POINTS) {
		for (int i = 0; i < TIMELINE_MAX_POINTS; i += 2)
			points[i / 2] = join(points[i], points[i + 1]);
		timeline->point_count /= 2;
		timeline->doublings++;
	}

	size_t index = timeline->samples++ >> timeline->doublings;
	if (index < timeline->point_count) {
		points[index] = join(points[index], point);
		return;
	}
	timeline->points = cli_extend(points, index, sizeof(*points));
	timeline->points[timeline->point_count++] = point;
}

void
timeline_add_mark(struct marks *marks, double at_seconds, uint64_t bytes)
{
	if (marks->seen >> marks->doublings == TIMELINE_MAX_MARKS) {
		for (int i = 0; i < TIMELINE_MAX_MARKS; i += 2)
			marks->kept[i / 2] = marks->kept[i + 1];
		marks->count /= 2;
		marks->doublings++;
	}

	size_t index = marks->seen++ >> marks->doublings;
	if (index == marks->count)
		marks->kept = cli_extend(marks->kept, marks->count++,
					 sizeof(*marks->kept));
	marks->kept[index] = (struct mark){at_seconds, bytes};
}

void
timeline_destroy(struct timeline *timeline)
{
	free(timeline->points);
	free(timeline->defrags.kept);
	free(timeline->refusals.kept);
}
