#include "sleep/policy.h"

#include "base/clock.h"
#include "common/call_gate.h"
#include "common/config.h"
#include "sleep/sleep.h"

void
policy_check(void)
{
	static uint64_t seen_activity;
	static uint64_t active_ms;
	if (settings.sleep_mode == SLEEP_OFF)
		return;
	sleep_drop_freed();
	if (seen_activity != call_gate_activity() || active_ms == 0) {
		seen_activity = call_gate_activity();
		active_ms = clock_now_ms();
	}
	uint64_t timeout_ms = settings.sleep_ms == SLEEP_MS_UNSET
				      ? SLEEP_SHORTEST_MS
				      : (uint64_t)settings.sleep_ms;
	struct sleep_report report;
	if (settings.sleep_mode >= SLEEP_AUTO && !sleep_has_begun() &&
	    clock_now_ms() - active_ms >= timeout_ms)
		sleep_now(&(struct sleep_order){.trigger = SLEEP_FOR_TIMEOUT},
			  &report);
}
