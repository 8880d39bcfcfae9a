#include "reclaim/idle.h"

#include "base/clock.h"
#include "reclaim/pressure.h"

static uint64_t
delay_ms(const struct idle *idle)
{
	return max_u64(delay_pool_ms(&idle->release),
		       delay_pool_ms(&idle->compaction));
}

/* The requests so far that needed new memory or a mapping. */
static uint64_t
miss_count(struct device *device)
{
	struct pool_stats stats;
	pool_sample_stats(device->pool, false, &stats);
	return sub_saturating(stats.counters.total.allocations,
			      stats.counters.hits);
}

/* Both counts only rise, so they show a burst that fell between two calls. */
static void
learn(struct idle *idle, struct device *device, uint64_t quiet_ms)
{
	uint64_t before_ms = delay_ms(idle);
	delay_observe(&idle->release, device->budget.grown_bytes, quiet_ms);
	bool may_have_missed =
		quiet_ms == 0 && delay_awaits_retaking(&idle->compaction);
	delay_observe(&idle->compaction,
		      may_have_missed ? miss_count(device) : 0, quiet_ms);
	if (delay_ms(idle) > before_ms)
		message(LEVEL_EVENTS,
			"device %d now waits %s s for an idle pass, because the job soon undid the last one",
			device->ordinal,
			units_decimal((double)delay_ms(idle) / 1000, 1).text);
}

bool
idle_observe(struct idle *idle, struct device *device)
{
	uint64_t now_ms = clock_now_ms();
	uint64_t activity = pool_activity(device->pool);
	bool is_quiet = activity == idle->seen_activity;
	idle->seen_activity = activity;
	if (!is_quiet)
		idle->quiet_since_ms = now_ms;
	learn(idle, device, now_ms - idle->quiet_since_ms);
	return is_quiet;
}

static void
run_pass(struct idle *idle, struct device *device)
{
	const struct budget *budget = &device->budget;
	uint64_t charged_bytes = budget->charged_bytes;
	uint64_t grown_bytes = budget->grown_bytes;
	bool has_changed = release_at_idle(device);
	uint64_t left_bytes = budget->charged_bytes;
	uint64_t taken_bytes = budget->grown_bytes - grown_bytes;

	/* Unless a request cut the pass short, it took that for the floor. */
	if (pool_activity(device->pool) == idle->seen_activity)
		grown_bytes += taken_bytes;
	else
		charged_bytes += taken_bytes;
	uint64_t quiet_ms = clock_now_ms() - idle->quiet_since_ms;
	if (left_bytes < charged_bytes)
		delay_note_release(&idle->release, quiet_ms,
				   charged_bytes - left_bytes, grown_bytes);
	else if (has_changed)
		delay_note_release(&idle->compaction, quiet_ms, 1,
				   miss_count(device));
}

void
idle_check(struct idle *idle, struct device *device)
{
	uint64_t quiet_ms = clock_now_ms() - idle->quiet_since_ms;
	if (quiet_ms >= delay_ms(idle) ||
	    (quiet_ms >= delay_pool_ms(&(struct delay){0}) &&
	     pressure_is_present(device)))
		run_pass(idle, device);
}
