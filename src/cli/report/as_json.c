/* as_json.c: the report for scripts, and the data of the HTML page. */
#include <time.h>

#include "cli/logs/sleep_print.h"
#include "cli/report/formats.h"
#include "cli/util/json.h"

#define REPORT_SCHEMA 1

/* This keeps the page of a very large job small enough to open. */
#define MAX_TIMELINES 256

static void
add_measures(struct json object, const double *values, bool has_details)
{
	for (int i = 0; i < MEASURE_COUNT; i++) {
		const char *field = measure_specs[i].field;
		if ((!has_details &&
		     (i == MEASURE_STRANDED || i == MEASURE_FRAGMENTATION)) ||
		    (i == MEASURE_PEAK_TENSORS && values[i] == 0))
			json_add_null(object, field);
		else if (measure_specs[i].unit == UNIT_PERCENT)
			json_add_real(object, field, values[i]);
		else
			json_add_count(object, field,
				       values[i] < 0x1p64 ? (uint64_t)values[i]
							  : UINT64_MAX);
	}
}

static void
add_process(struct json object, const struct process *process)
{
	const struct origin *origin = &process->origin;
	time_t started = origin->started_unix_ms / 1000;
	struct tm parts;
	char text[64] = "";

	json_add_string_or_null(object, "host", origin->host);
	json_add_count(object, "pid", origin->pid);
	json_add_count_if(object, "rank", (uint64_t)origin->rank,
			  origin->rank >= 0);
	json_add_string_or_null(object, "job", origin->job);
	json_add_string_or_null(object, "program", origin->program);
	json_add_string_or_null(object, "command", origin->command);
	json_add_string_or_null(object, "growth_mode", origin->growth_mode);
	json_add_string_or_null(object, "sleep_mode", origin->sleep_mode);
	json_add_string_or_null(object, "priority", origin->priority);
	json_add_string_or_null(object, "state", ending_names[process->ending]);
	json_add_count_if(object, "signal", process->signal, process->signal);
	if (gmtime_r(&started, &parts))
		strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", &parts);
	json_add_string_or_null(object, "started", text);
	json_add_real(object, "elapsed_seconds", process->elapsed_seconds);
}

static void
add_sample(struct json object, const struct sample *sample)
{
	json_add_count(object, "live_bytes", sample->live_bytes);
	json_add_count(object, "held_bytes", sample->held_bytes);
	json_add_count(object, "pool_free_bytes", sample->pool_free_bytes);
	json_add_count(object, "largest_free_bytes",
		       sample->largest_free_bytes);
	json_add_count(object, "stranded_bytes", sample->stranded_bytes);
	json_add_real(object, "fragmentation_percent",
		      sample->fragmentation_percent);
}

static void
add_usages(struct json list, const char *name_key, const struct usage *usages,
	   int count)
{
	for (int i = 0; i < count; i++) {
		struct json item = json_add_object(list, NULL);
		json_add_string_or_null(item, name_key, usages[i].name);
		json_add_count(item, "live_bytes", usages[i].live_bytes);
		json_add_count(item, "peak_live_bytes",
			       usages[i].peak_live_bytes);
		json_add_count(item, "live_blocks", usages[i].live_blocks);
		json_add_count(item, "allocations", usages[i].allocations);
	}
}

static void
add_frameworks(struct json list, const struct device_stats *stats)
{
	for (int i = 0; i < stats->framework_count; i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		struct json item = json_add_object(list, NULL);
		json_add_string_or_null(item, "name", each->name);
		json_add_string_or_null(item, "allocator", each->allocator);
		json_add_bool(item, "has_cache", each->has_cache);
		json_add_bool(item, "paged", each->is_paged);
		json_add_count_if(item, "live_bytes", each->live_bytes,
				  each->has_live);
		json_add_count_if(item, "peak_live_bytes",
				  each->peak_live_bytes,
				  each->has_live || each->peak_live_bytes > 0);
		json_add_count_if(item, "peak_held_bytes",
				  each->peak_held_bytes, each->has_held);
		json_add_count_if(item, "peak_stranded_bytes",
				  each->peak_stranded_bytes,
				  each->has_stranded);
		if (each->has_index)
			json_add_real(item, "fragmentation_at_peak_percent",
				      each->peak_fragmentation_percent);
		else
			json_add_null(item, "fragmentation_at_peak_percent");
	}
}

static void
add_map(struct json object, const struct memory_map *map, const char *key,
	const char *size_key, const char *segments_key)
{
	json_add_string_or_null(object, key, map->cells);
	json_add_count(object, size_key, map->size_bytes);
	struct json starts = json_add_list(object, segments_key);
	for (uint64_t i = 0; i < STATS_MAX_MAP_CELLS; i++)
		if (map->starts_segment[i])
			json_add_count(starts, NULL, i);
}

static struct json
add_frame(struct json list, const struct python_frame *frame)
{
	struct json item = json_add_object(list, NULL);
	json_add_string_or_null(item, "line", frame->line);
	json_add_string_or_null(item, "function", frame->function);
	json_add_count(item, "live_bytes", frame->live_bytes);
	return item;
}

static void
add_line_list(struct json list, const struct line_list *lines)
{
	for (int i = 0; i < lines->count; i++) {
		const struct python_line *line = &lines->lines[i];
		struct json item = add_frame(list, &line->frame);
		json_add_string_or_null(item, "path", line->path);
		json_add_count(item, "tensors", line->tensors);
		struct json inside = json_add_list(item, "inside");
		for (int j = 0; j < line->inside_count; j++)
			add_frame(inside, &line->inside[j]);
		if (line->growth.to_bytes == 0)
			continue;
		json_add_count(item, "from_bytes", line->growth.from_bytes);
		json_add_count(item, "to_bytes", line->growth.to_bytes);
		json_add_real(item, "seconds", line->growth.seconds);
	}
}

static void
add_lines(struct json owner, const struct python_lines *lines)
{
	if (!lines) {
		json_add_null(owner, "python_lines");
		return;
	}
	struct json object = json_add_object(owner, "python_lines");
	add_line_list(json_add_list(object, "at_peak"), &lines->at_peak);
	add_line_list(json_add_list(object, "now"), &lines->now);
	add_line_list(json_add_list(object, "growing"), &lines->growing);
}

static void
add_refusal(struct json owner, const struct refusal *refusal)
{
	if (!*refusal->cause) {
		json_add_null(owner, "last_refusal");
		return;
	}
	struct json object = json_add_object(owner, "last_refusal");
	json_add_count(object, "requested_bytes", refusal->requested_bytes);
	json_add_string(object, "cause", refusal->cause);
	json_add_bool(object, "recovered", refusal->is_recovered);
	add_map(object, &refusal->map, "map", "map_bytes", "map_segments");
	add_lines(object, refusal->lines);
}

static void
add_details(struct json object, const struct device_stats *stats)
{
	json_add_string_or_null(object, "backing", stats->backing);
	json_add_count(object, "floor_bytes", stats->floor_bytes);
	json_add_real(object, "peak_fragmentation_percent",
		      stats->peak_fragmentation_percent);
	json_add_count(object, "defrag_passes", stats->defrag_passes);
	json_add_real(object, "free_wait_seconds", stats->free_wait_seconds);
	add_sample(json_add_object(object, "at_peak"), &stats->at_peak);
	add_sample(json_add_object(object, "at_peak_fragmentation"),
		   &stats->at_peak_fragmentation);
	add_map(object, &stats->peak_map, "peak_map", "peak_map_bytes",
		"peak_map_segments");
	add_lines(object, stats->lines);
	add_refusal(object, &stats->last_refusal);
	add_usages(json_add_list(object, "holders"), "library", stats->holders,
		   stats->holder_count);
	add_usages(json_add_list(object, "routes"), "route", stats->routes,
		   stats->route_count);
	add_frameworks(json_add_list(object, "frameworks"), stats);

	struct json sizes = json_add_list(object, "sizes");
	for (int i = 0; i < stats->size_count; i++) {
		struct json item = json_add_object(sizes, NULL);
		json_add_count(item, "up_to_bytes",
			       stats->sizes[i].up_to_bytes);
		json_add_count(item, "allocations",
			       stats->sizes[i].allocations);
	}
}

static void
add_findings(struct json list, const struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->list[i];
		struct json item = json_add_object(list, NULL);
		json_add_string_or_null(item, "kind",
					finding_names[finding->kind]);
		json_add_string_or_null(item, "level",
					finding->kind < FINDING_FIRST_REMARK
						? "problem"
						: "remark");
		json_add_string_or_null(item, "text", finding->text);
		json_add_string_or_null(item, "advice", finding->advice);
		json_add_string_or_null(item, "cure", finding->cure);
		if (finding->kind != FINDING_LEAK)
			continue;
		const struct leak *leak = &finding->leak;
		json_add_string_or_null(
			item, "line", leak->line ? leak->line->frame.line : "");
		json_add_string_or_null(item, "library", leak->library);
		json_add_string_or_null(item, "framework", leak->framework);
		json_add_count(item, "from_bytes", leak->growth.from_bytes);
		json_add_count(item, "to_bytes", leak->growth.to_bytes);
		json_add_real(item, "seconds", leak->growth.seconds);
	}
}

static void
add_mark(struct json pair, const struct mark *mark)
{
	json_add_real(pair, NULL, mark->at_seconds);
	json_add_count(pair, NULL, mark->bytes);
}

static void
add_marks(struct json list, const struct marks *marks)
{
	for (size_t i = 0; i < marks->count; i++)
		add_mark(json_add_list(list, NULL), &marks->kept[i]);
}

/* Only the page reads this, in the same order. */
static void
add_timeline(struct json object, const struct process_device *device)
{
	const struct timeline *timeline = &device->timeline;
	bool has_host_bytes = device->process->sleep.can_sleep ||
			      device->stats.peak_spilled_bytes > 0;
	struct json points = json_add_list(object, "points");
	for (size_t i = 0; i < timeline->point_count; i++) {
		const struct point *point = &timeline->points[i];
		struct json item = json_add_list(points, NULL);
		json_add_real(item, NULL, point->at_seconds);
		json_add_count(item, NULL, point->live_bytes);
		json_add_count(item, NULL, point->held_bytes);
		json_add_count(item, NULL, point->tensor_bytes);
		json_add_real(item, NULL, point->fragmentation_percent);
		json_add_real(item, NULL, point->cache_fragmentation_percent);
		if (!has_host_bytes)
			continue;
		json_add_count(item, NULL, point->with_spilled_bytes);
		json_add_count(item, NULL, point->with_sleeping_bytes);
		json_add_real(item, NULL, point->waited_seconds);
	}
	const struct mark *peak = timeline->tensor_peak.bytes
					  ? &timeline->tensor_peak
					  : &timeline->live_peak;
	add_mark(json_add_list(object, "peak"), peak);
	add_marks(json_add_list(object, "defrags"), &timeline->defrags);
	add_marks(json_add_list(object, "refusals"), &timeline->refusals);
	add_marks(json_add_list(object, "sleeps"), &device->process->sleeps);
	add_marks(json_add_list(object, "wakes"), &device->process->wakes);
}

static void
add_row(struct json object, const struct row *row, bool has_timeline)
{
	const struct process_device *device = row->device;
	const struct device_stats *stats = &device->stats;

	add_process(object, device->process);
	json_add_count(object, "device", stats->device);
	json_add_string_or_null(object, "uuid", stats->uuid);
	json_add_count(object, "total_bytes", stats->total_bytes);
	json_add_count(object, "cap_bytes", stats->cap_bytes);
	json_add_count(object, "live_bytes", stats->now.live_bytes);
	json_add_count(object, "held_bytes", stats->now.held_bytes);
	sleep_add_json(object, device);
	add_measures(object, row->measures, device->has_details);
	json_add_count(object, "allocations", stats->allocations);
	json_add_count(object, "frees", stats->frees);
	json_add_count(object, "pool_hits", stats->pool_hits);
	json_add_count(object, "samples", device->live.samples);
	json_add_bool_if(object, "leaks",
			 findings_have(&row->findings, FINDING_LEAK),
			 leaks_can_be_judged(device));
	add_findings(json_add_list(object, "findings"), &row->findings);
	if (device->has_details)
		add_details(json_add_object(object, "details"), stats);
	else
		json_add_null(object, "details");
	if (has_timeline)
		add_timeline(json_add_object(object, "timeline"), device);
}

static void
add_thresholds(struct json list, const struct thresholds *thresholds)
{
	for (int kind = 0; kind < THRESHOLD_COUNT; kind++) {
		const struct threshold *threshold = &thresholds->each[kind];
		if (!threshold->given)
			continue;
		struct json item = json_add_object(list, NULL);
		json_add_string_or_null(item, "flag", threshold_flags[kind]);
		json_add_string_or_null(
			item, "outcome",
			threshold_outcome_names[threshold->outcome]);
		json_add_string_or_null(item, "message", threshold->message);
	}
}

static void
add_report(struct json root, const struct report *report, bool has_timelines)
{
	const struct analysis *run = report->run;

	json_add_count(root, "schema", REPORT_SCHEMA);
	json_add_string_or_null(root, "type", "report");
	json_add_string_or_null(root, "version", VRAMPOOL_VERSION);
	add_measures(json_add_object(root, "highest"), run->highest, true);
	if (report->baseline)
		add_measures(json_add_object(root, "baseline"),
			     report->baseline->highest, true);
	else
		json_add_null(root, "baseline");
	add_thresholds(json_add_list(root, "thresholds"), report->thresholds);

	struct json rows = json_add_list(root, "rows");
	for (size_t i = 0; i < run->row_count; i++)
		add_row(json_add_object(rows, NULL), &run->rows[i],
			has_timelines && i < MAX_TIMELINES);

	struct json others = json_add_list(root, "without_figures");
	for (size_t i = 0; i < run->history->process_count; i++) {
		const struct process *process = run->history->processes[i];
		if (process->device_count == 0)
			add_process(json_add_object(others, NULL), process);
	}
}

char *
report_json(const struct report *report, bool has_timelines)
{
	struct json root = json_begin();
	add_report(root, report, has_timelines);
	return json_finish(root, JSON_ONE_LINE);
}
