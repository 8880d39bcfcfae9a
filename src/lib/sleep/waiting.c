#include "sleep/waiting.h"

#include <stdio.h>

#include "base/clock.h"

#define PAUSE_US 50000

bool
waiting_may_take_room(struct waiting *waiting, struct device *device)
{
	(void)waiting;
	(void)device;
	return true;
}

bool
waiting_for_room(struct waiting *waiting, struct device *device,
		 struct wake_report *report)
{
	if (!sleep_totals.waiting_since_ms)
		sleep_totals.waiting_since_ms = clock_now_ms();
	if (clock_now_ms() >= waiting->deadline_ms) {
		snprintf(report->obstacle, sizeof(report->obstacle),
			 "device %d has no room for its %s", device->ordinal,
			 units_bytes(device->budget.sleeping_bytes).text);
		return false;
	}
	if (!neighbours_ask(device, &waiting->request)) {
		waiting->request = (struct neighbour_request){0};
		clock_sleep_us(PAUSE_US);
	}
	return true;
}

uint64_t
waiting_end(struct waiting *waiting)
{
	(void)waiting;
	uint64_t since_ms = atomic_exchange(&sleep_totals.waiting_since_ms, 0);
	uint64_t waited_ms = since_ms ? clock_now_ms() - since_ms : 0;
	sleep_totals.waited_ms += waited_ms;
	return waited_ms;
}
