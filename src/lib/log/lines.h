/* lines.h: the Python lines in the log. Without POOL_STACKS these add nothing.
 */
#pragma once

#include "base/buffer.h"
#include "stats/lines.h"

void lines_add_json(struct buffer *out, const struct line_report *report);
void lines_add_summary(struct buffer *out, const struct line_report *report);
void lines_add_refusal(struct buffer *out, const struct line_report *report);
