#include "reclaim/pressure.h"

#include "common/config.h"
#include "driver/capture.h"
#include "reclaim/release.h"

/*
 * A job that needs most of the card causes the pressure itself, and would take
 * back at every step what it had just given. So while it is busy it waits a
 * little, and each release under the same pressure makes the next wait longer.
 */
#define PRESSURE_FIRST_PAUSE_MS 2000
#define PRESSURE_LONGEST_PAUSE_MS 120000
#define PRESSURE_CHANGE_BYTES (64 * MIB)

/* It also keeps the pages that it has needed in this time, or in the pause. */
#define PEAK_PERIOD_MS 10000

static uint64_t
recent_peak_bytes(struct pressure *pressure, struct device *device)
{
	uint64_t now_ms = clock_now_ms();
	bool has_ended = now_ms >= pressure->period_end_ms;
	uint64_t bytes = pool_recent_peak_bytes(device->pool, has_ended);
	if (has_ended) {
		pressure->peak_bytes = bytes;
		pressure->period_end_ms =
			now_ms + max_u64(PEAK_PERIOD_MS, pressure->pause_ms);
	}
	return max_u64(bytes, pressure->peak_bytes);
}

static bool
read_card_free(struct device *device, uint64_t *free_bytes)
{
	CUcontext context = pool_context(device->pool);
	return context && !capture_is_under_way() &&
	       context_card_free(context, free_bytes) == CUDA_SUCCESS;
}

static bool
is_too_little(const struct device *device, uint64_t free_bytes)
{
	return free_bytes < options_amount_bytes(&settings.pressure,
						 device->budget.total_bytes);
}

bool
pressure_is_present(struct device *device)
{
	uint64_t free_bytes;
	return read_card_free(device, &free_bytes) &&
	       is_too_little(device, free_bytes);
}

enum pressure_source
pressure_check(struct pressure *pressure, struct device *device, bool is_quiet)
{
	uint64_t now_ms = clock_now_ms();
	struct budget *budget = &device->budget;
	uint64_t free_bytes;
	uint64_t usable_bytes;
	pool_read_free(device->pool, &free_bytes, &usable_bytes);
	struct pool_cache cache;
	pool_watch_cache(device->pool, &cache);
	usable_bytes += cache.free_bytes;
	/* A pool with nothing to give need not ask the driver. */
	if (usable_bytes == 0 || !read_card_free(device, &free_bytes)) {
		pool_set_under_pressure(device->pool, false);
		return PRESSURE_NONE;
	}

	bool is_under_pressure = is_too_little(device, free_bytes);
	uint64_t other_bytes = sub_saturating(
		budget->total_bytes,
		free_bytes + budget_charged_on_card_bytes(budget));
	bool have_others_grown =
		other_bytes > pressure->other_bytes + PRESSURE_CHANGE_BYTES;
	if (have_others_grown ||
	    (!is_under_pressure &&
	     now_ms > pressure->resume_ms + PRESSURE_LONGEST_PAUSE_MS)) {
		pressure->other_bytes = other_bytes;
		pressure->pause_ms = pressure->resume_ms = 0;
	}
	pressure->other_bytes = min_u64(pressure->other_bytes, other_bytes);
	if (is_under_pressure && pressure->resume_ms == 0)
		pressure->resume_ms =
			now_ms +
			(have_others_grown ? 0 : PRESSURE_FIRST_PAUSE_MS);

	bool has_paused = is_quiet && pressure->pause_ms == 0;
	bool acts = is_under_pressure &&
		    (now_ms >= pressure->resume_ms || has_paused);
	pool_set_under_pressure(device->pool, acts);
	uint64_t needed_bytes = recent_peak_bytes(pressure, device);
	if (acts &&
	    release_urgently(device,
			     have_others_grown || has_paused ? 0 : needed_bytes,
			     "pressure")) {
		pressure->pause_ms = min_u64(max_u64(4 * pressure->pause_ms,
						     PRESSURE_FIRST_PAUSE_MS),
					     PRESSURE_LONGEST_PAUSE_MS);
		pressure->resume_ms = now_ms + pressure->pause_ms;
	}
	if (!is_under_pressure)
		return PRESSURE_NONE;
	return have_others_grown ? PRESSURE_OTHERS : PRESSURE_OWN;
}
