#include "log/sleep_events.h"

#include "base/message.h"
#include "base/units.h"

void
log_sleep(const struct sleep_report *report)
{
	if (report->moved_bytes > 0)
		message(LEVEL_EVENTS, "%s went to sleep",
			units_bytes(report->moved_bytes).text);
	if (*report->obstacle)
		message(report->is_busy ? LEVEL_DEBUG : LEVEL_WARN,
			"memory stays on the card, because %s",
			report->obstacle);
}

void
log_wake(const struct wake_report *report)
{
	if (*report->obstacle)
		message(LEVEL_ERROR, "the job stays asleep, because %s",
			report->obstacle);
	else
		message(LEVEL_EVENTS, "%s woke",
			units_bytes(report->moved_bytes).text);
}
