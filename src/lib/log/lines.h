/* lines.h: the Python lines in the log. These add nothing if they are off. */
#pragma once

#include "base/buffer.h"
#include "stats/lines.h"

/* Shortens a device's JSON, so that a sample of all fits the state file. */
void lines_fit_sample(struct line_report *run, struct line_report *refusal,
		      size_t device_count);

void lines_add_json(struct buffer *out, const struct line_report *report);
void lines_add_summary(struct buffer *out, const struct line_report *report);
void lines_add_refusal(struct buffer *out, const struct line_report *report);
