#include "cli/report/analysis.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/logs/tensor_use.h"
#include "cli/util/cli.h"
#include "cli/util/format.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

const struct measure_spec measure_specs[MEASURE_COUNT] = {
	[MEASURE_PEAK_TENSORS] = {"peak_tensor_bytes", "peak tensors",
				  UNIT_BYTES},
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
	const struct device_stats *stats = &row->device->stats;
	double index = stats->peak_fragmentation_percent;
	uint64_t stranded_bytes =
		max_u64(stats->at_peak.stranded_bytes,
			stats->at_peak_fragmentation.stranded_bytes);

	for (int i = 0; i < stats->framework_count; i++) {
		const struct framework_stats *each = &stats->frameworks[i];
		stranded_bytes =
			max_u64(stranded_bytes, each->peak_stranded_bytes);
		if (each->peak_fragmentation_percent > index)
			index = each->peak_fragmentation_percent;
	}
	row->measures[MEASURE_PEAK_TENSORS] =
		(double)tensor_use_of(stats).peak_tensor_bytes;
	row->measures[MEASURE_PEAK_LIVE] = (double)stats->peak_live_bytes;
	row->measures[MEASURE_PEAK_HELD] = (double)stats->peak_held_bytes;
	row->measures[MEASURE_STRANDED] = (double)stranded_bytes;
	row->measures[MEASURE_FRAGMENTATION] = index;
	row->measures[MEASURE_REFUSALS] = (double)stats->refusals;
}

/* One bit for each kind of problem, with the most severe highest. */
static unsigned
severity(const struct row *row)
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
	const struct device_stats *x = &a->device->stats;
	const struct device_stats *y = &b->device->stats;
	const struct origin *p = &a->device->process->origin;
	const struct origin *q = &b->device->process->origin;
	const int orders[] = {
		COMPARE(severity(b), severity(a)),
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
		.rows = cli_zeroed(history->device_count, sizeof(struct row)),
	};

	for (size_t i = 0; i < history->process_count; i++) {
		const struct process *process = history->processes[i];
		for (size_t j = 0; j < process->device_count; j++) {
			struct row *row = &analysis.rows[analysis.row_count++];
			row->device = process->devices[j];
			row->findings = findings_of(row->device);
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
		const struct device_stats *stats =
			&analysis->rows[i].device->stats;
		for (int j = 0; j < stats->holder_count; j++) {
			const struct usage *holder = &stats->holders[j];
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
	const struct origin *origin = &row->device->process->origin;
	uint64_t device = row->device->stats.device;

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
