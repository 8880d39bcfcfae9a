/* report.c: `vrampool report`. */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/logs/sources.h"
#include "cli/report/formats.h"
#include "cli/util/atomic_file.h"
#include "cli/util/flags.h"

struct request {
	const char *html;
	const char *json;
	const char *baseline;
	struct thresholds thresholds;
};

/* In `--html a.jsonl b.jsonl`, the page's own name was forgotten. */
static bool
looks_like_a_log(const char *path)
{
	const char *extension = strrchr(path, '.');
	return extension && (strcmp(extension, ".jsonl") == 0 ||
			     strcmp(extension, ".json") == 0 ||
			     strcmp(extension, ".log") == 0 ||
			     strcmp(extension, ".state") == 0);
}

static bool
read_command_line(struct request *request, char **arguments,
		  enum cli_status *status)
{
	struct threshold *limits = request->thresholds.each;
	const struct flag flags[] = {
		{"html", "FILE",
		 "Also write one self-contained page with charts.",
		 &request->html},
		{"json", NULL, "Print the report as one line of JSON.",
		 &request->json},
		{"baseline", "PATH",
		 "Compare with an earlier run's log or folder.",
		 &request->baseline},
		{threshold_flags[THRESHOLD_PEAK], "AMOUNT",
		 "Fail if a peak of live memory is over a size (20G) or a share of its cap (90%).",
		 &limits[THRESHOLD_PEAK].given},
		{threshold_flags[THRESHOLD_STRANDED], "AMOUNT",
		 "The same for memory stranded in the pool or in a framework's cache.",
		 &limits[THRESHOLD_STRANDED].given},
		{threshold_flags[THRESHOLD_FRAGMENTATION], "PERCENT",
		 "Fail if a peak fragmentation index is over this.",
		 &limits[THRESHOLD_FRAGMENTATION].given},
		{threshold_flags[THRESHOLD_GROWTH], "PERCENT",
		 "Fail if the highest peak is this much over the baseline's.",
		 &limits[THRESHOLD_GROWTH].given},
		{threshold_flags[THRESHOLD_LEAK], NULL,
		 "Fail if live memory grows steadily.",
		 &limits[THRESHOLD_LEAK].given},
		{0},
	};
	const struct syntax syntax = {
		.command = "report",
		.operands = "LOG|FOLDER...",
		.description =
			"Explains a job's GPU memory from its JSON logs and state files, with the worst\n"
			"process first. - is standard input. Exits with 5 if a threshold is exceeded,\n"
			"and 65 if the input cannot be read or is not enough to judge one.",
		.flags = flags,
	};
	const char *problem = NULL;

	if (!flags_parse(&syntax, arguments, status))
		return false;
	if (request->html && looks_like_a_log(request->html))
		problem =
			"--html would overwrite a log; give it the page's name";
	else if (!arguments[0])
		problem = "name a log, a state file or a folder of them";
	else if (limits[THRESHOLD_GROWTH].given && !request->baseline)
		problem = "--max-growth needs --baseline";
	*status = problem ? flags_misuse(&syntax, problem)
			  : thresholds_parse(&request->thresholds);
	return *status == CLI_OK;
}

static bool
write_page(const struct report *report, const char *path)
{
	struct atomic_file file;
	if (!atomic_file_open(&file, path))
		return false;
	report_write_html(report, file.stream);
	return atomic_file_close(&file);
}

static enum cli_status
publish(struct request *request, const struct history *run_history,
	const struct history *baseline_history)
{
	struct analysis run = analysis_of(run_history);
	struct analysis baseline = analysis_of(baseline_history);
	struct report report = {&run, request->baseline ? &baseline : NULL,
				&request->thresholds};

	thresholds_check(&request->thresholds, &run, report.baseline);
	if (request->json) {
		char *json = report_json(&report, false);
		puts(json);
		free(json);
	} else {
		report_write_text(&report, stdout);
	}
	fflush(stdout);

	bool is_written = !request->html || write_page(&report, request->html);
	enum cli_status status = thresholds_conclude(&request->thresholds);
	analysis_destroy(&run);
	analysis_destroy(&baseline);
	return is_written ? status : CLI_SYSTEM;
}

static enum cli_status
read_baseline(struct history *history, const char *path)
{
	enum cli_status status =
		sources_read(history, (const char *[]){path, NULL});
	if (status != CLI_OK || history->device_count > 0)
		return status;
	cli_say("%s: the baseline has no figures for any device", path);
	return CLI_BAD_INPUT;
}

enum cli_status
report_command(char **arguments)
{
	struct request request = {0};
	struct history run = {0};
	struct history baseline = {0};
	enum cli_status status;

	if (!read_command_line(&request, arguments, &status))
		return status;
	status = sources_read(&run, (const char *const *)arguments);
	if (status == CLI_OK && request.baseline)
		status = read_baseline(&baseline, request.baseline);
	if (status == CLI_OK)
		status = publish(&request, &run, &baseline);
	history_destroy(&run);
	history_destroy(&baseline);
	return status;
}
