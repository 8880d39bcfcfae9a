#include "frameworks/adapter.h"

#include "device/device.h"

void
adapter_read_counts(int device, enum framework framework,
		    struct reading *reading)
{
	struct pool_stats pool;
	pool_sample_stats(device_find(device)->pool, false, &pool);
	reading->is_uncached = true;
	reading->now.live_bytes = reading->peak_live_bytes = 0;
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		const struct counter *holder = &pool.counters.holders[i];
		if (holder->allocations == 0 ||
		    holders_framework(i) != framework)
			continue;
		reading->now.live_bytes += holder->live_bytes;
		reading->peak_live_bytes += holder->peak_live_bytes;
	}
	reading->traffic = reading->now.live_bytes;
}
