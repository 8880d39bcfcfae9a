#include "stats/lines.h"

void
lines_read(int device, enum line_moment moment, struct line_report *report)
{
	(void)device;
	(void)moment;
	*report = (struct line_report){0};
}
