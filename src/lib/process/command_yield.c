#include "process/command_yield.h"

#include "base/clock.h"
#include "common/call_gate.h"
#include "common/config.h"
#include "driver/capture.h"
#include "log/state_file.h"
#include "reclaim/on_command.h"
#include "sleep/offer.h"

/* A job that has made a call more recently would soon wake again. */
#define IDLE_MS 1000

static bool
is_idle(void)
{
	static uint64_t seen_activity;
	static uint64_t active_ms;
	uint64_t activity = call_gate_activity();
	if (activity != seen_activity || !call_gate_is_empty() ||
	    capture_is_under_way())
		active_ms = clock_now_ms();
	seen_activity = activity;
	return clock_now_ms() - active_ms >= IDLE_MS;
}

static uint64_t
sleepable_bytes(struct device *device)
{
	if (!pool_poll_until_idle(device->pool))
		return 0;
	offer_refresh(device);
	return offer_bytes(device);
}

void
command_yield_publish(void)
{
	if (!driver_is_loaded())
		return;
	bool may_sleep = settings.sleep_mode != SLEEP_OFF && is_idle();
	DEVICE_FOR_EACH (device) {
		struct state_device *slot = state_device_of(device->ordinal);
		if (!slot || !device->is_used)
			continue;
		slot->releasable_mib =
			(uint32_t)(on_command_releasable_bytes(device) / MIB);
		slot->sleepable_mib =
			may_sleep ? (uint32_t)(sleepable_bytes(device) / MIB)
				  : 0;
	}
}
