/* as_json.c: the report for scripts, and the data of the HTML page. */
#include <stdlib.h>
#include <time.h>
#include <yyjson.h>

#include "cli/report/formats.h"

#define REPORT_SCHEMA 1

/* This keeps the page of a very large job small enough to open. */
#define MAX_TIMELINES 256

/* An object or a list that is being filled. A list's members have no key. */
struct node {
	yyjson_mut_doc *document;
	yyjson_mut_val *value;
};

static _Noreturn void
run_out(void)
{
	cli_say("out of host memory");
	exit(CLI_SYSTEM);
}

static struct node
put(struct node parent, const char *key, yyjson_mut_val *value)
{
	if (!(key ? yyjson_mut_obj_add_val(parent.document, parent.value, key,
					   value)
		  : yyjson_mut_arr_append(parent.value, value)))
		run_out();
	return (struct node){parent.document, value};
}

static struct node
put_object(struct node parent, const char *key)
{
	return put(parent, key, yyjson_mut_obj(parent.document));
}

static struct node
put_list(struct node parent, const char *key)
{
	return put(parent, key, yyjson_mut_arr(parent.document));
}

static void
put_null(struct node parent, const char *key)
{
	put(parent, key, yyjson_mut_null(parent.document));
}

static void
put_count(struct node parent, const char *key, uint64_t count)
{
	put(parent, key, yyjson_mut_uint(parent.document, count));
}

static void
put_if_known(struct node parent, const char *key, uint64_t count, bool is_known)
{
	if (is_known)
		put_count(parent, key, count);
	else
		put_null(parent, key);
}

static void
put_real(struct node parent, const char *key, double value)
{
	put(parent, key, yyjson_mut_real(parent.document, value));
}

/* Text that is missing or empty is null. */
static void
put_text(struct node parent, const char *key, const char *text)
{
	if (text && *text)
		put(parent, key, yyjson_mut_strcpy(parent.document, text));
	else
		put_null(parent, key);
}

static void
put_measures(struct node object, const double *values, bool has_details)
{
	for (int i = 0; i < MEASURE_COUNT; i++) {
		const char *field = measure_specs[i].field;
		if (!has_details &&
		    (i == MEASURE_STRANDED || i == MEASURE_FRAGMENTATION))
			put_null(object, field);
		else if (measure_specs[i].unit == UNIT_PERCENT)
			put_real(object, field, values[i]);
		else
			put_count(object, field,
				  values[i] < 0x1p64 ? (uint64_t)values[i]
						     : UINT64_MAX);
	}
}

static void
put_process(struct node object, const struct process *process)
{
	const struct origin *origin = &process->origin;
	time_t started = origin->started_unix_ms / 1000;
	struct tm parts;
	char text[64] = "";

	put_text(object, "host", origin->host);
	put_count(object, "pid", origin->pid);
	if (origin->rank < 0)
		put_null(object, "rank");
	else
		put_count(object, "rank", (uint64_t)origin->rank);
	put_text(object, "job", origin->job);
	put_text(object, "program", origin->program);
	put_text(object, "command", origin->command);
	put_text(object, "growth_mode", origin->growth_mode);
	put_text(object, "state", ending_names[process->ending]);
	if (gmtime_r(&started, &parts))
		strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", &parts);
	put_text(object, "started", text);
	put_real(object, "elapsed_seconds", process->elapsed_seconds);
}

static void
put_sample(struct node object, const struct sample *sample)
{
	put_count(object, "live_bytes", sample->live_bytes);
	put_count(object, "held_bytes", sample->held_bytes);
	put_count(object, "pool_free_bytes", sample->pool_free_bytes);
	put_count(object, "largest_free_bytes", sample->largest_free_bytes);
	put_count(object, "stranded_bytes", sample->stranded_bytes);
	put_real(object, "fragmentation_percent",
		 sample->fragmentation_percent);
}

static void
put_usages(struct node list, const char *name_key, const struct usage *usages,
	   int count)
{
	for (int i = 0; i < count; i++) {
		struct node item = put_object(list, NULL);
		put_text(item, name_key, usages[i].name);
		put_count(item, "live_bytes", usages[i].live_bytes);
		put_count(item, "peak_live_bytes", usages[i].peak_live_bytes);
		put_count(item, "live_blocks", usages[i].live_blocks);
		put_count(item, "allocations", usages[i].allocations);
	}
}

static void
put_frameworks(struct node list, const struct device_stats *stats)
{
	for (int i = 0; i < stats->framework_count; i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		struct node item = put_object(list, NULL);
		put_text(item, "name", each->name);
		put_text(item, "allocator", each->allocator);
		put_if_known(item, "live_bytes", each->live_bytes,
			     each->has_live);
		put_if_known(item, "peak_live_bytes", each->peak_live_bytes,
			     each->has_live || each->peak_live_bytes > 0);
		put_if_known(item, "peak_held_bytes", each->peak_held_bytes,
			     each->has_held);
		put_if_known(item, "peak_stranded_bytes",
			     each->peak_stranded_bytes, each->has_stranded);
		if (each->has_index)
			put_real(item, "fragmentation_at_peak_percent",
				 each->peak_fragmentation_percent);
		else
			put_null(item, "fragmentation_at_peak_percent");
	}
}

static void
put_details(struct node object, const struct device_stats *stats)
{
	put_text(object, "backing", stats->backing);
	put_count(object, "floor_bytes", stats->floor_bytes);
	put_real(object, "peak_fragmentation_percent",
		 stats->peak_fragmentation_percent);
	put_count(object, "defrag_passes", stats->defrag_passes);
	put_real(object, "free_wait_seconds", stats->free_wait_seconds);
	put_sample(put_object(object, "at_peak"), &stats->at_peak);
	put_sample(put_object(object, "at_peak_fragmentation"),
		   &stats->at_peak_fragmentation);
	put_text(object, "peak_map", stats->peak_map);
	put_count(object, "peak_map_bytes", stats->peak_map_bytes);
	put_usages(put_list(object, "holders"), "library", stats->holders,
		   stats->holder_count);
	put_usages(put_list(object, "routes"), "route", stats->routes,
		   stats->route_count);
	put_frameworks(put_list(object, "frameworks"), stats);

	struct node sizes = put_list(object, "sizes");
	for (int i = 0; i < stats->size_count; i++) {
		struct node item = put_object(sizes, NULL);
		put_count(item, "up_to_bytes", stats->sizes[i].up_to_bytes);
		put_count(item, "allocations", stats->sizes[i].allocations);
	}
}

static void
put_findings(struct node list, const struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->list[i];
		struct node item = put_object(list, NULL);
		put_text(item, "kind", finding_names[finding->kind]);
		put_text(item, "level",
			 finding->kind < FINDING_FIRST_REMARK ? "problem"
							      : "remark");
		put_text(item, "text", finding->text);
		put_text(item, "advice", finding->advice);
		if (finding->kind != FINDING_LEAK)
			continue;
		put_text(item, "library", finding->library);
		put_text(item, "framework", finding->framework);
		put_count(item, "from_bytes", finding->growth.from_bytes);
		put_count(item, "to_bytes", finding->growth.to_bytes);
		put_real(item, "seconds", finding->growth.seconds);
	}
}

static void
put_marks(struct node list, const struct marks *marks)
{
	for (size_t i = 0; i < marks->count; i++) {
		struct node item = put_list(list, NULL);
		put_real(item, NULL, marks->kept[i].at_seconds);
		put_count(item, NULL, marks->kept[i].bytes);
	}
}

/* Only the page reads this, in the same order. */
static void
put_timeline(struct node object, const struct timeline *timeline)
{
	struct node points = put_list(object, "points");
	for (size_t i = 0; i < timeline->point_count; i++) {
		const struct point *point = &timeline->points[i];
		struct node item = put_list(points, NULL);
		put_real(item, NULL, point->at_seconds);
		put_count(item, NULL, point->live_bytes);
		put_count(item, NULL, point->held_bytes);
		put_count(item, NULL, point->tensor_bytes);
		put_real(item, NULL, point->fragmentation_percent);
		put_real(item, NULL, point->cache_fragmentation_percent);
	}
	put_marks(put_list(object, "defrags"), &timeline->defrags);
	put_marks(put_list(object, "refusals"), &timeline->refusals);
}

static void
put_row(struct node object, const struct row *row, bool has_timeline)
{
	const struct process_device *device = row->device;
	const struct device_stats *stats = &device->stats;

	put_process(object, device->process);
	put_count(object, "device", stats->device);
	put_text(object, "uuid", stats->uuid);
	put_count(object, "total_bytes", stats->total_bytes);
	put_count(object, "cap_bytes", stats->cap_bytes);
	put_count(object, "live_bytes", stats->now.live_bytes);
	put_count(object, "held_bytes", stats->now.held_bytes);
	put_measures(object, row->measures, device->has_details);
	put_count(object, "allocations", stats->allocations);
	put_count(object, "frees", stats->frees);
	put_count(object, "pool_hits", stats->pool_hits);
	put_count(object, "samples", device->live.samples);
	if (findings_can_judge_leaks(device))
		put(object, "leaks",
		    yyjson_mut_bool(
			    object.document,
			    findings_have(&row->findings, FINDING_LEAK)));
	else
		put_null(object, "leaks");
	put_findings(put_list(object, "findings"), &row->findings);
	if (device->has_details)
		put_details(put_object(object, "details"), stats);
	else
		put_null(object, "details");
	if (has_timeline)
		put_timeline(put_object(object, "timeline"), &device->timeline);
}

static void
put_thresholds(struct node list, const struct thresholds *thresholds)
{
	for (int kind = 0; kind < THRESHOLD_COUNT; kind++) {
		const struct threshold *threshold = &thresholds->each[kind];
		if (!threshold->given)
			continue;
		struct node item = put_object(list, NULL);
		put_text(item, "flag", threshold_flags[kind]);
		put_text(item, "outcome",
			 threshold_outcome_names[threshold->outcome]);
		put_text(item, "message", threshold->message);
	}
}

static void
put_report(struct node root, const struct report *report, bool has_timelines)
{
	const struct analysis *run = report->run;

	put_count(root, "schema", REPORT_SCHEMA);
	put_text(root, "type", "report");
	put_text(root, "version", VRAMPOOL_VERSION);
	put_measures(put_object(root, "highest"), run->highest, true);
	if (report->baseline)
		put_measures(put_object(root, "baseline"),
			     report->baseline->highest, true);
	else
		put_null(root, "baseline");
	put_thresholds(put_list(root, "thresholds"), report->thresholds);

	struct node rows = put_list(root, "rows");
	for (size_t i = 0; i < run->row_count; i++)
		put_row(put_object(rows, NULL), &run->rows[i],
			has_timelines && i < MAX_TIMELINES);

	struct node others = put_list(root, "without_figures");
	for (size_t i = 0; i < run->history->process_count; i++) {
		const struct process *process = run->history->processes[i];
		if (process->device_count == 0)
			put_process(put_object(others, NULL), process);
	}
}

char *
report_json(const struct report *report, bool has_timelines)
{
	yyjson_mut_doc *document = yyjson_mut_doc_new(NULL);
	if (!document)
		run_out();

	struct node root = {document, yyjson_mut_obj(document)};
	yyjson_mut_doc_set_root(document, root.value);
	put_report(root, report, has_timelines);
	char *text = yyjson_mut_write(document, 0, NULL);
	yyjson_mut_doc_free(document);
	if (!text)
		run_out();
	return text;
}
