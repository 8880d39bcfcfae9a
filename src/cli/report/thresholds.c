#include "cli/report/thresholds.h"

#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "cli/util/format.h"

const char *const threshold_flags[THRESHOLD_COUNT] = {
	[THRESHOLD_PEAK] = "max-peak",
	[THRESHOLD_STRANDED] = "max-stranded",
	[THRESHOLD_FRAGMENTATION] = "max-fragmentation",
	[THRESHOLD_GROWTH] = "max-growth",
	[THRESHOLD_LEAK] = "fail-on-leak",
};

const char *const threshold_outcome_names[] = {
	[THRESHOLD_PASSED] = "passed",
	[THRESHOLD_UNKNOWN] = "unknown",
	[THRESHOLD_EXCEEDED] = "exceeded",
};

/* "70", "70%" or "7,5 %". A bare 0.7 could mean 70% too, so it is refused. */
static bool
parse_percent(const char *text, double *percent)
{
	char copy[64];
	if (!parse_trim(text, copy, sizeof(copy)))
		return false;
	char *comma = strchr(copy, ',');
	if (comma)
		*comma = '.';

	char *end;
	*percent = strtod(copy, &end);
	if (end == copy || end > copy + strspn(copy, "0123456789."))
		return false;
	end += strspn(end, " ");
	return strcmp(end, "%") == 0 ||
	       (!*end && (*percent == 0 || *percent >= 1));
}

/* A bare 20 is far more likely a forgotten unit than 20 bytes. */
static bool
parse_size(const char *text, double *size)
{
	uint64_t bytes = 0;
	bool is_size =
		parse_bytes(text, &bytes) && (bytes == 0 || bytes >= KIB);
	*size = (double)bytes;
	return is_size;
}

enum cli_status
thresholds_parse(struct thresholds *thresholds)
{
	for (int kind = 0; kind < THRESHOLD_LEAK; kind++) {
		struct threshold *threshold = &thresholds->each[kind];
		const char *text = threshold->given;
		if (!text)
			continue;

		bool takes_size = kind <= THRESHOLD_STRANDED;
		threshold->is_percent = !takes_size || strchr(text, '%');
		if (threshold->is_percent
			    ? parse_percent(text, &threshold->limit) &&
				      (threshold->limit <= 100 ||
				       kind == THRESHOLD_GROWTH)
			    : parse_size(text, &threshold->limit))
			continue;
		cli_say("--%s \"%s\" is not valid; expected %s",
			threshold_flags[kind], text,
			takes_size
				? "a size such as 20G, or a share of the cap such as 90%"
				: "a percentage such as 70% or 0.5%");
		return CLI_BAD_SETTING;
	}
	return CLI_OK;
}

/* Takes `message` over. The first message of the most severe outcome stays. */
static void
set_outcome(struct threshold *threshold, enum threshold_outcome outcome,
	    char *message)
{
	if (outcome <= threshold->outcome) {
		free(message);
		return;
	}
	free(threshold->message);
	threshold->outcome = outcome;
	threshold->message = message;
}

static void
check_measure(struct threshold *threshold, enum measure measure,
	      const struct row *row, const char *name)
{
	double limit = threshold->limit;
	if (threshold->is_percent && measure_specs[measure].unit == UNIT_BYTES)
		limit *= (double)row->device->stats.cap_bytes / 100;

	if (row->measures[measure] > limit)
		set_outcome(
			threshold, THRESHOLD_EXCEEDED,
			cli_format("%s: %s %s is over %s", name,
				   measure_specs[measure].label,
				   analysis_measure_text(measure,
							 row->measures[measure])
					   .text,
				   analysis_measure_text(measure, limit).text));
	else if (measure != MEASURE_PEAK_LIVE && !row->device->has_details)
		set_outcome(threshold, THRESHOLD_UNKNOWN,
			    cli_format("%s wrote no sample", name));
}

static void
check_leak(struct threshold *threshold, const struct row *row, const char *name)
{
	for (size_t i = 0; i < row->findings.count; i++) {
		const struct finding *finding = &row->findings.list[i];
		if (finding->kind == FINDING_LEAK)
			set_outcome(threshold, THRESHOLD_EXCEEDED,
				    cli_format("%s: %s", name, finding->text));
	}
	if (!leaks_can_be_judged(row->device))
		set_outcome(
			threshold, THRESHOLD_UNKNOWN,
			cli_format(
				"%s has under %d samples; set POOL_LOG_INTERVAL_MS",
				name, TREND_MIN_SAMPLES));
}

static void
check_row(struct threshold *threshold, enum threshold_kind kind,
	  const struct row *row)
{
	static const enum measure measures[] = {
		[THRESHOLD_PEAK] = MEASURE_PEAK_LIVE,
		[THRESHOLD_STRANDED] = MEASURE_STRANDED,
		[THRESHOLD_FRAGMENTATION] = MEASURE_FRAGMENTATION,
	};
	char *name = analysis_row_name(row);

	if (kind == THRESHOLD_LEAK)
		check_leak(threshold, row, name);
	else
		check_measure(threshold, measures[kind], row, name);
	free(name);
}

static void
check_growth(struct threshold *threshold, double before, double now)
{
	if (now > before * (1 + threshold->limit / 100))
		set_outcome(
			threshold, THRESHOLD_EXCEEDED,
			cli_format(
				"peak live rose from %s to %s, by more than %g%%",
				analysis_measure_text(MEASURE_PEAK_LIVE, before)
					.text,
				analysis_measure_text(MEASURE_PEAK_LIVE, now)
					.text,
				threshold->limit));
}

static void
check_completeness(struct threshold *threshold, const struct analysis *run)
{
	if (run->row_count == 0)
		set_outcome(threshold, THRESHOLD_UNKNOWN,
			    cli_format("no process has figures for a device"));
	for (size_t i = 0; i < run->history->process_count; i++) {
		const struct process *process = run->history->processes[i];
		if (process->ending == ENDING_UNKNOWN)
			set_outcome(
				threshold, THRESHOLD_UNKNOWN,
				cli_format(
					"the log of pid %ju on %s has no summary, and no state file completes it",
					(uintmax_t)process->origin.pid,
					process->origin.host));
	}
}

void
thresholds_check(struct thresholds *thresholds, const struct analysis *run,
		 const struct analysis *baseline)
{
	for (int kind = 0; kind < THRESHOLD_COUNT; kind++) {
		struct threshold *threshold = &thresholds->each[kind];
		if (!threshold->given)
			continue;
		check_completeness(threshold, run);
		if (kind == THRESHOLD_GROWTH) {
			check_growth(threshold,
				     baseline->highest[MEASURE_PEAK_LIVE],
				     run->highest[MEASURE_PEAK_LIVE]);
			continue;
		}
		for (size_t i = 0; i < run->row_count; i++)
			check_row(threshold, kind, &run->rows[i]);
	}
}

enum cli_status
thresholds_conclude(struct thresholds *thresholds)
{
	enum cli_status status = CLI_OK;

	for (int kind = 0; kind < THRESHOLD_COUNT; kind++) {
		struct threshold *threshold = &thresholds->each[kind];
		if (threshold->outcome == THRESHOLD_EXCEEDED) {
			cli_say("--%s failed: %s", threshold_flags[kind],
				threshold->message);
			status = CLI_OVER_THRESHOLD;
		} else if (threshold->outcome == THRESHOLD_UNKNOWN) {
			cli_say("--%s cannot be judged: %s",
				threshold_flags[kind], threshold->message);
			status = status == CLI_OK ? CLI_BAD_INPUT : status;
		}
		free(threshold->message);
		threshold->message = NULL;
	}
	return status;
}
