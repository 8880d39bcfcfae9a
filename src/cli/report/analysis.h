/* analysis.h: a run's processes and devices, with the worst first. */
#pragma once

#include "base/units.h"
#include "cli/report/findings.h"

/* The values by which runs are compared and thresholds are set. */
enum measure {
	MEASURE_PEAK_TENSORS, /* 0 if no framework counts them. */
	MEASURE_PEAK_LIVE,
	MEASURE_PEAK_HELD,
	MEASURE_STRANDED,
	MEASURE_FRAGMENTATION,
	MEASURE_REFUSALS,
	MEASURE_COUNT,
};

struct measure_spec {
	const char *field; /* In JSON. */
	const char *label;
	enum {
		UNIT_BYTES,
		UNIT_PERCENT,
		UNIT_COUNT,
	} unit;
};

extern const struct measure_spec measure_specs[MEASURE_COUNT];

struct row {
	const struct process_device *device;
	struct findings findings;
	double measures[MEASURE_COUNT];
};

/* It points into the history. */
struct analysis {
	const struct history *history;
	struct row *rows; /* Owned. */
	size_t row_count;
	double highest[MEASURE_COUNT]; /* Over the rows. */
};

struct analysis analysis_of(const struct history *history);
void analysis_destroy(struct analysis *analysis);

/* The highest peak of one library in any row; 0 if it has none. */
uint64_t analysis_library_peak_bytes(const struct analysis *analysis,
				     const char *library);

/* "rank 1 (pid 77 on node2), device 0". The caller frees it. */
char *analysis_row_name(const struct row *row);

/* "1.50 GiB", "12.5%" or "3". */
struct units_text analysis_measure_text(enum measure measure, double value);
