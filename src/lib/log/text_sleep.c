#include "log/text_sleep.h"

#include <inttypes.h>

#include "log/text_parts.h"

#define DURATION(ms) units_duration((double)(ms) / 1000).text

static void
add_staying(struct buffer *out, const uint64_t *staying_bytes)
{
	const char *label = "on the card";
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++) {
		if (staying_bytes[reason] == 0)
			continue;
		buffer_add(out, "  %-15s%s %s\n", label,
			   SIZE(staying_bytes[reason]),
			   stay_reason_words[reason]);
		label = "";
	}
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++)
		if (staying_bytes[reason] > 0 && stay_reason_cures[reason])
			buffer_add(out, "  try            %s\n",
				   stay_reason_cures[reason]);
}

void
text_sleep(struct buffer *out, const struct identity *identity,
	   const struct sleep_report *report)
{
	text_add_prefix(out, identity);
	buffer_add(out,
		   "went to sleep at %s s, %s: ", text_seconds(identity).text,
		   sleep_trigger_words[report->trigger]);
	sleep_words_add_moved(out, report);
	if (sleep_staying_bytes(report) == 0) {
		buffer_add(out, "; ");
		sleep_words_add_staying(out, report);
	}
	buffer_add(out, "\n");
	add_staying(out, report->staying_bytes);
	static atomic_flag has_explained = ATOMIC_FLAG_INIT;
	if (settings.log_level == LEVEL_SUMMARY &&
	    !atomic_flag_test_and_set(&has_explained))
		buffer_add(
			out,
			"  from now on    sleeps like this one are only counted; POOL_LOG_LEVEL=events shows each\n");
}

void
text_wake(struct buffer *out, const struct identity *identity,
	  const struct wake_report *report)
{
	text_add_prefix(out, identity);
	buffer_add(out, "woke at %s s: ", text_seconds(identity).text);
	sleep_words_add_woken(out, report);
	buffer_add(out, "\n");
}

void
text_add_sleep_settings(struct buffer *out)
{
	if (settings.sleep_mode != SLEEP_OFF) {
		buffer_add(out, " POOL_SLEEP=%s",
			   sleep_mode_names[settings.sleep_mode]);
		if (settings.sleep_ms != SLEEP_MS_UNSET)
			buffer_add(out, " POOL_SLEEP_MS=%" PRId64,
				   settings.sleep_ms);
		if (settings.wake_timeout_ms >= 0)
			buffer_add(out, " POOL_WAKE_TIMEOUT_MS=%" PRId64,
				   settings.wake_timeout_ms);
	}
	if (settings.priority != PRIORITY_NORMAL)
		buffer_add(out, " POOL_PRIORITY=%s",
			   priority_names[settings.priority]);
	if (options_allow_spill(&settings) && settings.spill.is_share)
		buffer_add(out, " POOL_SPILL=%s%%",
			   PERCENT(100 * settings.spill.share));
	else if (options_allow_spill(&settings))
		buffer_add(out, " POOL_SPILL=%s", SIZE(settings.spill.bytes));
	if (options_move_live_pages(&settings) && settings.host_limit.is_set)
		buffer_add(out, " POOL_HOST_LIMIT=%s",
			   SIZE(settings.host_limit.bytes));
}

void
text_add_host_bytes(struct buffer *out, const struct device_snapshot *device)
{
	if (device->sleeping_bytes > 0)
		buffer_add(out, ", %s asleep", SIZE(device->sleeping_bytes));
	if (device->spilled_bytes > 0)
		buffer_add(out, ", %s spilled", SIZE(device->spilled_bytes));
}

void
text_add_waiting(struct buffer *out)
{
	struct sleep_sample sample;
	sleep_take_sample(&sample);
	if (sample.state == STATE_WAITING)
		buffer_add(out, "  waiting        for room to wake, for %s\n",
			   DURATION(sample.state_ms));
}

static void
add_count(struct buffer *out, uint64_t count, const char *noun)
{
	buffer_add(out, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

void
text_add_sleep_summary(struct buffer *out)
{
	if (settings.sleep_mode == SLEEP_OFF)
		return;
	struct sleep_sample sample;
	sleep_take_sample(&sample);
	buffer_add(out, "  sleep          ");
	add_count(out, sample.sleep_count, "sleep");
	if (sample.sleep_count > 0) {
		buffer_add(out, ", ");
		add_count(out, sample.wake_count, "wake");
		buffer_add(out, "; %s asleep", DURATION(sample.slept_ms));
	}
	if (sample.waited_ms > 0)
		buffer_add(out, ", of which it waited %s for room",
			   DURATION(sample.waited_ms));
	if (sample.failed_sleep_count > 0) {
		buffer_add(out, "; ");
		add_count(out, sample.failed_sleep_count, "attempt");
		buffer_add(out, " to sleep met an obstacle");
	}
	if (sample.failed_wake_count > 0) {
		buffer_add(out, "; ");
		add_count(out, sample.failed_wake_count, "wake");
		buffer_add(out, " failed");
	}
	if (sample.state != STATE_AWAKE)
		buffer_add(out, "; %s at exit",
			   sleep_state_names[sample.state]);
	buffer_add(out, "\n");
}

void
text_add_spill_summary(struct buffer *out, const struct device_snapshot *device)
{
	if (device->peak_spilled_bytes > 0)
		buffer_add(
			out,
			"  warning        up to %s spilled to host memory (limit %s), so the job ran slower\n",
			SIZE(device->peak_spilled_bytes),
			SIZE(device->spill_limit_bytes));
}
