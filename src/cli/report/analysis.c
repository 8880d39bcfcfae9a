#include "cli/report/analysis.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/util/cli.h"
#include "cli/util/format.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

const struct measure_spec measure_specs[MEASURE_COUNT] = {
	[MEASURE_PEAK_LIVE] = {"peak_live_bytes", "peak live", UNIT_BYTES},
	[MEASURE_PEAK_HELD] = {"peak_held_bytes", "peak held", UNIT_BYTES},
	[MEASURE_STRANDED] = {"worst_stranded_bytes", "stranded", UNIT_BYTES},
	[MEASURE_FRAGMENTATION] = {"worst_fragmentation_percent",
				   "fragmentation index", UNIT_PERCENT},
	[MEASURE_REFUSALS] = {"refusals", "refusals", UNIT_COUNT},
};

/* Fragmentation counts wherever it is: in the pool, or in a framework. */
static void
measure_row(struct row *row)
{
	const struct figures *figures = &row->tenancy->figures;
	double index = figures->peak_fragmentation_percent;
	uint64_t stranded_bytes =
		max_u64(figures->at_peak.stranded_bytes,
			figures->at_peak_fragmentation.stranded_bytes);

	for (int i = 0; i < figures->framework_count; i++) {
		const struct framework_figures *each = &figures->frameworks[i];
		stranded_bytes =
			max_u64(stranded_bytes, each->peak_stranded_bytes);
		if (each->peak_fragmentation_percent > index)
			index = each->peak_fragmentation_percent;
	}
	row->measures[MEASURE_PEAK_LIVE] = (double)figures->peak_live_bytes;
	row->measures[MEASURE_PEAK_HELD] = (double)figures->peak_held_bytes;
	row->measures[MEASURE_STRANDED] = (double)stranded_bytes;
	row->measures[MEASURE_FRAGMENTATION] = index;
	row->measures[MEASURE_REFUSALS] = (double)figures->refusals;
}

/* One bit for each kind of problem, with the gravest highest. */
static unsigned
gravity(const struct row *row)
{
	unsigned bits = 0;
	for (int kind = 0; kind < FINDING_FIRST_REMARK; kind++)
		bits = bits << 1 | findings_have(&row->findings, kind);
	return bits;
}

static int
worst_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	const struct figures *x = &a->tenancy->figures;
	const struct figures *y = &b->tenancy->figures;
	const struct origin *p = &a->tenancy->process->origin;
	const struct origin *q = &b->tenancy->process->origin;
	const int orders[] = {
		COMPARE(gravity(b), gravity(a)),
		COMPARE(percent_of(y->peak_live_bytes, y->cap_bytes),
			percent_of(x->peak_live_bytes, x->cap_bytes)),
		COMPARE(p->rank, q->rank),
		strcmp(p->host, q->host),
		COMPARE(p->pid, q->pid),
		COMPARE(p->started_unix_ms, q->started_unix_ms),
		COMPARE(x->device, y->device),
	};

	for (size_t i = 0; i < sizeof(orders) / sizeof(*orders); i++) {
		if (orders[i] != 0)
			return orders[i];
	}
	return 0;
}

struct analysis
analysis_of(const struct history *history)
{
	struct analysis analysis = {
		.history = history,
		.rows = cli_zeroed(history->tenancy_count, sizeof(struct row)),
	};

	for (size_t i = 0; i < history->process_count; i++) {
		const struct process *process = history->processes[i];
		for (size_t j = 0; j < process->tenancy_count; j++) {
			struct row *row = &analysis.rows[analysis.row_count++];
			row->tenancy = process->tenancies[j];
			row->findings = findings_of(row->tenancy);
			measure_row(row);
			for (int k = 0; k < MEASURE_COUNT; k++) {
				if (row->measures[k] > analysis.highest[k])
					analysis.highest[k] = row->measures[k];
			}
		}
	}
	qsort(analysis.rows, analysis.row_count, sizeof(struct row),
	      worst_first);
	return analysis;
}

void
analysis_destroy(struct analysis *analysis)
{
	for (size_t i = 0; i < analysis->row_count; i++)
		findings_destroy(&analysis->rows[i].findings);
	free(analysis->rows);
}

uint64_t
analysis_library_peak_bytes(const struct analysis *analysis,
			    const char *library)
{
	uint64_t peak_bytes = 0;

	for (size_t i = 0; i < analysis->row_count; i++) {
		const struct figures *figures =
			&analysis->rows[i].tenancy->figures;
		for (int j = 0; j < figures->holder_count; j++) {
			const struct portion *holder = &figures->holders[j];
			if (strcmp(holder->name, library) == 0)
				peak_bytes = max_u64(peak_bytes,
						     holder->peak_live_bytes);
		}
	}
	return peak_bytes;
}

char *
analysis_row_name(const struct row *row)
{
	const struct origin *origin = &row->tenancy->process->origin;
	uint64_t device = row->tenancy->figures.device;

	if (origin->rank < 0)
		return cli_format("pid %" PRIu64 " on %s, device %" PRIu64,
				  origin->pid, origin->host, device);
	return cli_format("rank %" PRId64 " (pid %" PRIu64
			  " on %s), device %" PRIu64,
			  origin->rank, origin->pid, origin->host, device);
}

struct units_text
analysis_measure_text(enum measure measure, double value)
{
	struct units_text out;

	if (measure_specs[measure].unit == UNIT_BYTES)
		return units_bytes(value < 0x1p64 ? (uint64_t)value
						  : UINT64_MAX);
	snprintf(out.text, sizeof(out.text),
		 measure_specs[measure].unit == UNIT_PERCENT ? "%.1f%%"
							     : "%.0f",
		 value);
	return out;
}
