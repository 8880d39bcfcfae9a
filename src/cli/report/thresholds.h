/* thresholds.h: the limits by which a report can fail a CI job. */
#pragma once

#include "cli/report/analysis.h"
#include "cli/util/cli.h"

enum threshold_kind {
	THRESHOLD_PEAK,
	THRESHOLD_STRANDED,
	THRESHOLD_FRAGMENTATION,
	THRESHOLD_GROWTH,
	THRESHOLD_LEAK,
	THRESHOLD_COUNT,
};

enum threshold_outcome {
	THRESHOLD_PASSED,
	THRESHOLD_UNKNOWN, /* Missing values must not pass for good ones. */
	THRESHOLD_EXCEEDED,
};

struct threshold {
	const char *given; /* The flag's value, or NULL if it is not set. */
	double limit;      /* Bytes, or a percentage. */
	bool is_percent;
	enum threshold_outcome outcome;
	char *message; /* Owned. NULL if it passed. */
};

struct thresholds {
	struct threshold each[THRESHOLD_COUNT];
};

extern const char *const threshold_flags[THRESHOLD_COUNT];
extern const char *const threshold_outcome_names[];

/* Reads each `given`, and says what is wrong with it. */
enum cli_status thresholds_parse(struct thresholds *thresholds);

/* `baseline` may be NULL, unless growth has a threshold. */
void thresholds_check(struct thresholds *thresholds, const struct analysis *run,
		      const struct analysis *baseline);

/* Prints and frees the messages, and returns the exit status. */
enum cli_status thresholds_conclude(struct thresholds *thresholds);
