/* as_text.c: the report for the terminal. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/logs/sleep_print.h"
#include "cli/logs/tensor_use.h"
#include "cli/report/formats.h"
#include "cli/util/format.h"
#include "cli/util/table.h"

/* A large job's ranks mostly fail alike, and the table shows them all. */
#define MAX_EXPLAINED_ROWS 5
#define MAX_SHOWN_HOLDERS 8

static const char *const labels[] = {
	[FINDING_OUT_OF_MEMORY] = "OUT OF MEMORY",
	[FINDING_KILLED] = "KILLED",
	[FINDING_LEAK] = "LEAK",
	[FINDING_FRAGMENTATION] = "FRAGMENTED",
	[FINDING_FRAMEWORK_CACHE] = "CACHE WASTE",
	[FINDING_SPILL] = "SPILLED",
	[FINDING_REFUSALS] = "refusals",
	[FINDING_WAITS] = "waits",
	[FINDING_PAGE_MOVES] = "page moves",
	[FINDING_SLOW_FREES] = "slow frees",
	[FINDING_ROOM_TO_SPARE] = "room to spare",
	[FINDING_NOT_JUDGED] = "not judged",
};

static void
print_sample(FILE *out, const char *label, const struct sample *sample)
{
	fprintf(out, "  %-14s %s live; %s free, largest %s, %s stranded\n",
		label, SIZE(sample->live_bytes), SIZE(sample->pool_free_bytes),
		SIZE(sample->largest_free_bytes), SIZE(sample->stranded_bytes));
}

static const char *
last_moment(const struct process_device *device)
{
	return device->process->ending == ENDING_EXITED ? "at exit"
							: "when last seen";
}

static void
print_framework(FILE *out, const struct process_device *device,
		const struct framework_stats *framework)
{
	if (framework->peak_live_bytes > 0) {
		fprintf(out, "  %-14s peak %s in %s", "tensors",
			SIZE(framework->peak_live_bytes), framework->name);
		if (framework->has_live)
			fprintf(out, ", %s %s", SIZE(framework->live_bytes),
				last_moment(device));
		fputc('\n', out);
	}
	if (!framework->has_cache)
		return;
	fprintf(out, "  %-14s peak %s in %s, with its tensors; allocator %s%s",
		"cache", SIZE(framework->peak_held_bytes), framework->name,
		framework->allocator, framework->is_paged ? ", paged" : "");
	/* Paging can still give a stranded page to any request. */
	if (framework->has_stranded && !framework->is_paged)
		fprintf(out, "; up to %s stranded",
			SIZE(framework->peak_stranded_bytes));
	if (framework->has_index && !framework->is_paged)
		fprintf(out, "; index %.1f%% at its peak",
			framework->peak_fragmentation_percent);
	fputc('\n', out);
}

/* To the pool a framework's cache is live, so then only its free part is told.
 */
static void
print_pool(FILE *out, const struct device_stats *stats, bool has_cache)
{
	const struct sample *worst = &stats->at_peak_fragmentation;
	if (has_cache) {
		if (worst->pool_free_bytes > 0)
			fprintf(out,
				"  %-14s peak index %.1f%%, with %s free, %s stranded\n",
				"the pool", stats->peak_fragmentation_percent,
				SIZE(worst->pool_free_bytes),
				SIZE(worst->stranded_bytes));
		return;
	}
	print_sample(out, "at peak held", &stats->at_peak);
	fprintf(out, "  %-14s the pool's index peaked at %.1f%%\n",
		"fragmentation", stats->peak_fragmentation_percent);
	if (worst->pool_free_bytes > 0)
		print_sample(out, "at that index", worst);
}

static void
print_figures(FILE *out, const struct process_device *device)
{
	const struct device_stats *stats = &device->stats;
	struct tensor_use use = tensor_use_of(stats);

	for (int i = 0; i < stats->framework_count; i++)
		print_framework(out, device, &stats->frameworks[i]);
	if (!use.is_seen)
		fprintf(out, "  %-14s peak %s, %s %s\n", "live",
			SIZE(stats->peak_live_bytes),
			SIZE(stats->now.live_bytes), last_moment(device));
	fprintf(out, "  %-14s peak %s held, %s %s; cap %s of %s\n", "card",
		SIZE(stats->peak_held_bytes), SIZE(stats->now.held_bytes),
		last_moment(device), SIZE(stats->cap_bytes),
		SIZE(stats->total_bytes));
	sleep_print_host_bytes(out, stats, last_moment(device));
	sleep_print_totals(out, &device->process->sleep);
	if (!device->has_details)
		return;

	print_pool(out, stats, use.peak_cache_bytes > 0);
	fprintf(out,
		"  %-14s %" PRIu64 " allocations (%.1f%% pool hits), %" PRIu64
		" frees (waited %s), %" PRIu64 " defrag passes\n",
		"calls", stats->allocations,
		percent_of(stats->pool_hits, stats->allocations), stats->frees,
		DURATION(stats->free_wait_seconds), stats->defrag_passes);
}

static void
print_usages(FILE *out, const char *heading,
	     const struct process_device *device, const struct usage *usages,
	     int count)
{
	const char *headings[] = {
		heading,
		">PEAK",
		device->process->ending == ENDING_EXITED ? ">AT EXIT" : ">LAST",
		">BLOCKS",
		">ALLOCATIONS",
		NULL};
	struct table table = {.headings = headings};

	if (count == 0)
		return;
	for (int i = 0; i < count && i < MAX_SHOWN_HOLDERS; i++) {
		table_add(&table, "%s", usages[i].name);
		table_add(&table, "%s", SIZE(usages[i].peak_live_bytes));
		table_add(&table, "%s", SIZE(usages[i].live_bytes));
		table_add(&table, "%" PRIu64, usages[i].live_blocks);
		table_add(&table, "%" PRIu64, usages[i].allocations);
	}
	fputc('\n', out);
	table_finish(&table, out, "  ");
}

static void
print_lines(FILE *out, const char *heading, const struct line_list *list)
{
	const char *headings[] = {heading,    ">HOLDS",        ">TENSORS",
				  "FUNCTION", "MOSTLY INSIDE", NULL};
	struct table table = {.headings = headings};

	if (list->count == 0)
		return;
	for (int i = 0; i < list->count; i++) {
		const struct python_line *line = &list->lines[i];
		table_add(&table, "%s", line->frame.line);
		table_add(&table, "%s", SIZE(line->frame.live_bytes));
		table_add(&table, "%" PRIu64, line->tensors);
		table_add(&table, "%s", line->frame.function);
		table_add(&table, "%s",
			  line->inside_count ? line->inside[0].line : "-");
	}
	fputc('\n', out);
	table_finish(&table, out, "  ");
}

static void
print_findings(FILE *out, const struct row *row, enum finding_kind last_kind)
{
	for (size_t i = 0; i < row->findings.count; i++) {
		const struct finding *finding = &row->findings.list[i];
		if (finding->kind <= last_kind)
			fprintf(out, "  %-14s %s\n  %-14s try: %s\n",
				labels[finding->kind], finding->text, "",
				finding->advice);
	}
}

static void
print_details(FILE *out, const struct row *row)
{
	const struct process_device *device = row->device;
	const struct process *process = device->process;
	const struct device_stats *stats = &device->stats;
	char *name = analysis_row_name(row);

	fprintf(out, "%s: %s after %s\n", name,
		process->ending == ENDING_UNKNOWN   ? "its log stops"
		: process->ending == ENDING_RUNNING ? "still running"
		: process->signal == SIGTERM        ? "stopped by SIGTERM"
					     : ending_names[process->ending],
		DURATION(process->elapsed_seconds));
	free(name);
	if (*process->origin.command)
		fprintf(out, "  %-14s %s\n", "command",
			process->origin.command);
	print_figures(out, device);
	if (stats->lines)
		print_lines(out, "LINE, AT THE PEAK", &stats->lines->at_peak);
	if (stats->last_refusal.lines && !stats->last_refusal.is_recovered)
		print_lines(out, "LINE, AT THE ERROR",
			    &stats->last_refusal.lines->now);
	print_usages(out, "LIBRARY", device, stats->holders,
		     stats->holder_count);
	print_usages(out, "ROUTE", device, stats->routes, stats->route_count);
	fputc('\n', out);
	if (leaks_can_be_judged(device) &&
	    !findings_have(&row->findings, FINDING_LEAK))
		fprintf(out,
			"  %-14s no steady growth in %" PRIu64 " samples\n",
			"no leak", device->live.samples);
	print_findings(out, row, FINDING_NOT_JUDGED);
}

static bool
has_problem(const struct row *row)
{
	return row->findings.count > 0 &&
	       row->findings.list[0].kind < FINDING_FIRST_REMARK;
}

static void
add_state(struct table *table, const struct row *row)
{
	char text[128];
	int length = snprintf(text, sizeof(text), "%s",
			      history_state_name(row->device->process));

	for (int kind = 0; kind < FINDING_FIRST_REMARK; kind++) {
		if (kind != FINDING_KILLED &&
		    findings_have(&row->findings, kind))
			length += snprintf(text + length,
					   sizeof(text) - (size_t)length,
					   ", %s", labels[kind]);
	}
	table_add(table, "%s", text);
}

static void
print_table(FILE *out, const struct analysis *run)
{
	bool has_tensors = run->highest[MEASURE_PEAK_TENSORS] > 0;
	const char *const headings[] = {">RANK",
					"HOST",
					">PID",
					">GPU",
					has_tensors ? ">PEAK TENSORS"
						    : ">PEAK LIVE",
					">PEAK HELD",
					">CAP",
					">INDEX",
					">STRANDED",
					"STATE",
					NULL};
	struct table table = {.headings = headings};

	for (size_t i = 0; i < run->row_count; i++) {
		const struct row *row = &run->rows[i];
		const struct origin *origin = &row->device->process->origin;
		const struct device_stats *stats = &row->device->stats;
		table_add(&table, "%s", RANK(origin->rank));
		table_add(&table, "%s", origin->host);
		table_add(&table, "%" PRIu64, origin->pid);
		table_add(&table, "%" PRIu64, stats->device);
		struct tensor_use use = tensor_use_of(stats);
		table_add(&table, "%s",
			  SIZE(use.is_seen ? use.peak_tensor_bytes
					   : stats->peak_live_bytes));
		table_add(&table, "%s", SIZE(stats->peak_held_bytes));
		table_add(&table, "%s", SIZE(stats->cap_bytes));
		for (int measure = MEASURE_FRAGMENTATION;
		     measure >= MEASURE_STRANDED; measure--)
			table_add(&table, "%s",
				  row->device->has_details
					  ? analysis_measure_text(
						    measure,
						    row->measures[measure])
						    .text
					  : "?");
		add_state(&table, row);
	}
	table_finish(&table, out, "");
	fputc('\n', out);
}

static void
print_other_problems(FILE *out, const struct analysis *run)
{
	size_t problem_count = 1;
	while (problem_count < run->row_count &&
	       has_problem(&run->rows[problem_count]))
		problem_count++;

	for (size_t i = 1; i < problem_count && i < MAX_EXPLAINED_ROWS; i++) {
		char *name = analysis_row_name(&run->rows[i]);
		fprintf(out, "\n%s\n", name);
		print_findings(out, &run->rows[i], FINDING_FIRST_REMARK - 1);
		free(name);
	}
	if (problem_count > MAX_EXPLAINED_ROWS)
		fprintf(out,
			"\n%zu more have problems; --json and --html explain them all.\n",
			problem_count - MAX_EXPLAINED_ROWS);
}

static void
print_processes_without_figures(FILE *out, const struct history *history)
{
	for (size_t i = 0; i < history->process_count; i++) {
		const struct process *process = history->processes[i];
		if (process->device_count > 0)
			continue;
		fprintf(out, "%spid %" PRIu64 " on %s",
			history->device_count ? "\n" : "", process->origin.pid,
			process->origin.host);
		if (process->origin.rank >= 0)
			fprintf(out, " (rank %" PRId64 ")",
				process->origin.rank);
		fprintf(out, " %s\n",
			process->ending == ENDING_UNKNOWN
				? "left no figures: its log stops early, and its state file was not found"
				: "allocated no GPU memory");
	}
}

static void
add_comparison(struct table *table, const char *label, enum measure measure,
	       double before, double now)
{
	double change = now - before;

	table_add(table, "%s", label);
	table_add(table, "%s", analysis_measure_text(measure, before).text);
	table_add(table, "%s", analysis_measure_text(measure, now).text);
	if (change == 0)
		table_add(table, "same");
	else if (measure_specs[measure].unit != UNIT_BYTES)
		table_add(table, "%+g", change);
	else if (before == 0)
		table_add(table, "new");
	else
		table_add(table, "%+.1f%%", 100 * change / before);
}

static void
print_comparison(FILE *out, const struct analysis *run,
		 const struct analysis *baseline)
{
	static const char *const headings[] = {"HIGHEST OF ANY PROCESS",
					       ">BASELINE", ">THIS RUN",
					       ">CHANGE", NULL};
	struct table table = {.headings = headings};

	bool has_tensors = run->highest[MEASURE_PEAK_TENSORS] > 0 &&
			   baseline->highest[MEASURE_PEAK_TENSORS] > 0;
	for (int measure = has_tensors ? MEASURE_PEAK_TENSORS
				       : MEASURE_PEAK_LIVE;
	     measure < MEASURE_COUNT; measure++)
		add_comparison(&table, measure_specs[measure].label, measure,
			       baseline->highest[measure],
			       run->highest[measure]);

	const struct device_stats *worst = &run->rows[0].device->stats;
	for (int i = 0; i < worst->holder_count && i < MAX_SHOWN_HOLDERS; i++) {
		const char *name = worst->holders[i].name;
		char *label = cli_format("peak of %s", name);
		add_comparison(
			&table, label, MEASURE_PEAK_LIVE,
			(double)analysis_library_peak_bytes(baseline, name),
			(double)analysis_library_peak_bytes(run, name));
		free(label);
	}
	fputc('\n', out);
	table_finish(&table, out, "");
}

void
report_write_text(const struct report *report, FILE *out)
{
	const struct analysis *run = report->run;

	if (run->row_count > 1)
		print_table(out, run);
	if (run->row_count > 0) {
		print_details(out, &run->rows[0]);
		print_other_problems(out, run);
	}
	print_processes_without_figures(out, run->history);
	if (report->baseline && run->row_count > 0)
		print_comparison(out, run, report->baseline);
}
