#include "reclaim/idle.h"

#include "base/clock.h"

bool
idle_observe(struct idle *idle, struct device *device)
{
	uint64_t activity = pool_activity(device->pool);
	if (activity == idle->seen_activity)
		return true;
	*idle = (struct idle){activity, clock_now_ms()};
	return false;
}

void
idle_check(const struct idle *idle, struct device *device)
{
	if (settings.idle_ms >= 0 &&
	    clock_now_ms() - idle->quiet_since_ms >= (uint64_t)settings.idle_ms)
		release_at_idle(device);
}
