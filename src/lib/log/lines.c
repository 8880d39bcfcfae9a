#include "log/lines.h"

void
lines_add_json(struct buffer *out, const struct line_report *report)
{
	(void)out;
	(void)report;
}

void
lines_add_summary(struct buffer *out, const struct line_report *report)
{
	(void)out;
	(void)report;
}

void
lines_add_refusal(struct buffer *out, const struct line_report *report)
{
	(void)out;
	(void)report;
}
