#include "cli/report/leaks.h"

#include <string.h>

#include "cli/util/cli.h"

/* Growth over a small part of the run is a phase of the job. */
static bool
is_climbing(const struct process_device *device, const struct series *series,
	    struct growth *growth)
{
	return series->trend.samples * 2 >= device->live.samples &&
	       trend_is_climbing(&series->trend, growth);
}

/* The library through which a framework gets its memory, or NULL. */
static const char *
library_of(const struct device_stats *stats, const char *framework)
{
	for (int i = 0; i < stats->framework_count; i++) {
		uint64_t held_bytes = stats->frameworks[i].peak_held_bytes;
		if (strcmp(stats->frameworks[i].name, framework) != 0)
			continue;
		for (int j = 0; j < stats->holder_count; j++) {
			uint64_t bytes = stats->holders[j].peak_live_bytes;
			if (max_u64(bytes, held_bytes) -
				    min_u64(bytes, held_bytes) <=
			    held_bytes / 10)
				return stats->holders[j].name;
		}
	}
	return NULL;
}

/* A cache that grows is no leak: the framework's own count decides. */
static bool
is_a_cache(const struct process_device *device, const char *library)
{
	for (size_t i = 0; i < device->series_count; i++) {
		const struct series *series = &device->series[i];
		const char *its =
			series->is_framework && series->trend.samples >=
							TREND_MIN_SAMPLES
				? library_of(&device->stats, series->name)
				: NULL;
		if (its && strcmp(its, library) == 0)
			return true;
	}
	return false;
}

/* The line that has grown most, as the job itself judged; or NULL. */
static const struct python_line *
growing_line(const struct device_stats *stats)
{
	const struct python_lines *all[2] = {stats->lines,
					     stats->last_refusal.lines};
	for (int i = 0; i < 2; i++)
		if (all[i] && all[i]->growing.count > 0)
			return &all[i]->growing.lines[0];
	return NULL;
}

static void
add(struct leak **list, size_t *count, struct leak leak)
{
	*list = cli_extend(*list, *count, sizeof(**list));
	(*list)[(*count)++] = leak;
}

size_t
leaks_find(const struct process_device *device, struct leak **list)
{
	const struct device_stats *stats = &device->stats;
	const struct python_line *line = growing_line(stats);
	bool is_explained = line != NULL;
	size_t count = 0;
	struct growth growth;

	*list = NULL;
	if (line)
		add(list, &count,
		    (struct leak){library_of(stats, "pytorch"), "pytorch", line,
				  line->growth});
	for (size_t i = 0; i < device->series_count; i++) {
		const struct series *series = &device->series[i];
		if (!is_climbing(device, series, &growth))
			continue;
		is_explained = true;
		struct leak leak = {series->name, .growth = growth};
		if (series->is_framework) {
			leak.framework = series->name;
			leak.library = library_of(stats, series->name);
		}
		const char *through = library_of(stats, "pytorch");
		bool is_the_lines =
			line &&
			(strcmp(series->name, "pytorch") == 0 ||
			 (through && strcmp(series->name, through) == 0));
		if (!is_the_lines &&
		    (series->is_framework || !is_a_cache(device, series->name)))
			add(list, &count, leak);
	}
	if (!is_explained && trend_is_climbing(&device->live, &growth))
		add(list, &count, (struct leak){.growth = growth});
	return count;
}

bool
leaks_can_be_judged(const struct process_device *device)
{
	return device->live.samples >= TREND_MIN_SAMPLES ||
	       growing_line(&device->stats);
}
