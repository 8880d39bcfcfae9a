/* formats.h: writes a report for the terminal, for scripts or for a browser. */
#pragma once

#include <stdio.h>

#include "cli/report/thresholds.h"

struct report {
	const struct analysis *run;
	const struct analysis *baseline; /* Or NULL. */
	const struct thresholds *thresholds;
};

void report_write_text(const struct report *report, FILE *out);
void report_write_html(const struct report *report, FILE *out);

/* One line, without its end, which the caller frees. */
char *report_json(const struct report *report, bool has_timelines);
