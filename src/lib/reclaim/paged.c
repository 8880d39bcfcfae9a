#include "reclaim/paged.h"

#include "base/clock.h"
#include "common/config.h"
#include "reclaim/release.h"

/* A look visits every free page, so one that found nothing is not repeated. */
#define LOOK_INTERVAL_MS 1000

static void
release_unused(struct paged_timer *timer, struct device *device,
	       const struct pool_cache *cache, enum pressure_source pressure)
{
	uint64_t now_ms = clock_now_ms();
	uint64_t quiet_ms = now_ms - timer->quiet_since_ms;
	uint64_t age_ms = delay_age_ms(&timer->delay);
	struct pool_cache_trim options = {
		.trim.keeps_floor = true,
		.is_quiet =
			quiet_ms >= (pressure == PRESSURE_NONE
					     ? delay_idle_ms(&timer->delay)
					     : delay_short_ms(&timer->delay)),
	};
	options.freed_by_ms =
		options.is_quiet ? UINT64_MAX : sub_saturating(now_ms, age_ms);
	if (now_ms < timer->next_look_ms)
		return;

	uint64_t bytes;
	bool is_early =
		options.is_quiet && quiet_ms < delay_idle_ms(&timer->delay);
	bool is_done = release_cache(device, options,
				     is_early ? "pressure" : "idle", &bytes);
	if (is_done)
		timer->next_look_ms =
			now_ms + min_u64(LOOK_INTERVAL_MS,
					 delay_short_ms(&timer->delay));
	if (bytes > 0)
		delay_note_release(&timer->delay,
				   options.is_quiet ? quiet_ms : age_ms, bytes,
				   sub_saturating(cache->held_bytes, bytes));
}

void
paged_check(struct paged_timer *timer, struct device *device,
	    enum pressure_source pressure)
{
	struct pool_cache cache;
	pool_watch_cache(device->pool, &cache);
	uint64_t now_ms = clock_now_ms();
	if (cache.traffic != timer->seen_traffic) {
		timer->seen_traffic = cache.traffic;
		timer->quiet_since_ms = now_ms;
	}
	delay_observe(&timer->delay, cache.held_bytes,
		      now_ms - timer->quiet_since_ms);
	if (pressure != PRESSURE_OWN)
		timer->owed_from_ms = pressure == PRESSURE_OTHERS ? now_ms : 0;
	if (cache.free_bytes == 0 || settings.reclaim_ms == -1)
		return;

	uint64_t bytes;
	if (timer->owed_from_ms == 0)
		release_unused(timer, device, &cache, pressure);
	else if (release_cache(device,
			       (struct pool_cache_trim){
				       {.keeps_floor = true, .is_urgent = true},
				       .freed_by_ms = timer->owed_from_ms + 1},
			       "pressure", &bytes))
		timer->owed_from_ms = 0;
}
