#include "log/json_sleep.h"

#include <inttypes.h>

#include "budget/host_memory.h"
#include "log/json_writer.h"

static void
add_seconds(struct buffer *out, const char *key, uint64_t duration_ms)
{
	json_decimal(out, key, (double)duration_ms / 1000, 3);
}

static void
add_signed(struct buffer *out, const char *key, int64_t value)
{
	json_key(out, key);
	buffer_add(out, "%" PRId64, value);
}

void
json_add_sleep_settings(struct buffer *out)
{
	json_string(out, "sleep_mode", sleep_mode_names[settings.sleep_mode]);
	json_string(out, "priority", priority_names[settings.priority]);
	if (settings.sleep_mode != SLEEP_OFF) {
		if (settings.sleep_ms != SLEEP_MS_UNSET)
			add_signed(out, "sleep_ms", settings.sleep_ms);
		add_signed(out, "wake_timeout_ms", settings.wake_timeout_ms);
	}
	if (options_allow_spill(&settings) && settings.spill.is_share)
		json_decimal(out, "spill_percent", 100 * settings.spill.share,
			     2);
	else if (options_allow_spill(&settings))
		json_count(out, "spill_bytes", settings.spill.bytes);
	if (options_move_live_pages(&settings) && settings.host_limit.is_set)
		json_count(out, "host_limit_bytes", settings.host_limit.bytes);
}

static void
add_staying(struct buffer *out, const uint64_t *staying_bytes)
{
	json_open_list(out, "staying");
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++) {
		if (staying_bytes[reason] == 0)
			continue;
		json_open_item(out);
		json_string(out, "reason", stay_reason_names[reason]);
		json_count(out, "bytes", staying_bytes[reason]);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
}

void
json_add_sleep_totals(struct buffer *out)
{
	if (settings.sleep_mode == SLEEP_OFF)
		return;
	struct sleep_sample sample;
	sleep_take_sample(&sample);
	json_open_object(out, "sleep");
	json_string(out, "state", sleep_state_names[sample.state]);
	add_seconds(out, "state_seconds", sample.state_ms);
	json_count(out, "sleeps", sample.sleep_count);
	json_count(out, "wakes", sample.wake_count);
	json_count(out, "failed_sleeps", sample.failed_sleep_count);
	json_count(out, "failed_wakes", sample.failed_wake_count);
	add_seconds(out, "asleep_seconds", sample.slept_ms);
	add_seconds(out, "waited_seconds", sample.waited_ms);
	json_count(out, "host_bytes", host_memory_taken_bytes());
	add_staying(out, sample.staying_bytes);
	buffer_add(out, "}");
}

void
json_add_host_bytes(struct buffer *out, const struct device_snapshot *device)
{
	/* A sample that must be short goes without zeros. */
	if (!device->is_refusal_only_counted || device->sleeping_bytes > 0)
		json_count(out, "sleeping_bytes", device->sleeping_bytes);
	if (!device->is_refusal_only_counted || device->spilled_bytes > 0)
		json_count(out, "spilled_bytes", device->spilled_bytes);
	if (device->is_refusal_only_counted ? device->peak_spilled_bytes == 0
					    : !options_allow_spill(&settings))
		return;
	json_count(out, "peak_spilled_bytes", device->peak_spilled_bytes);
	json_count(out, "peak_with_spill_bytes", device->peak_with_spill_bytes);
	json_count(out, "spill_limit_bytes", device->spill_limit_bytes);
}

void
json_add_sleep(struct buffer *out, const struct sleep_report *report)
{
	json_string(out, "trigger", sleep_trigger_names[report->trigger]);
	json_count(out, "moved_bytes", report->moved_bytes);
	json_count(out, "released_bytes", report->released_bytes);
	json_count(out, "sleeping_bytes", report->sleeping_bytes);
	add_seconds(out, "duration_seconds", report->duration_ms);
	add_staying(out, report->staying_bytes);
	if (*report->obstacle)
		json_string(out, "obstacle", report->obstacle);
}

void
json_add_wake(struct buffer *out, const struct wake_report *report)
{
	json_count(out, "moved_bytes", report->moved_bytes);
	add_seconds(out, "duration_seconds", report->duration_ms);
	add_seconds(out, "asleep_seconds", report->slept_ms);
	add_seconds(out, "waited_seconds", report->waited_ms);
}
