#include "cli/logs/sleep_print.h"

#include <inttypes.h>
#include <string.h>

#include "cli/util/format.h"

/* STAY_REASON_COUNT for one of a later release. */
static enum stay_reason
reason_of(const struct staying *staying)
{
	enum stay_reason reason = 0;
	while (reason < STAY_REASON_COUNT &&
	       strcmp(staying->reason, stay_reason_names[reason]) != 0)
		reason++;
	return reason;
}

static const char *
words_of(const struct staying *staying)
{
	enum stay_reason reason = reason_of(staying);
	return reason < STAY_REASON_COUNT ? stay_reason_words[reason]
					  : "for another reason";
}

static const char *
cure_of(const struct staying *staying)
{
	enum stay_reason reason = reason_of(staying);
	return reason < STAY_REASON_COUNT && stay_reason_cures[reason]
		       ? stay_reason_cures[reason]
		       : "";
}

static const char *
plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

void
sleep_print_totals(FILE *out, const struct sleep_stats *sleep)
{
	if (!sleep->can_sleep)
		return;
	fprintf(out, "  %-14s %" PRIu64 " sleep%s", "sleep", sleep->sleeps,
		plural(sleep->sleeps));
	if (sleep->sleeps > 0)
		fprintf(out, ", %" PRIu64 " wake%s; %s asleep", sleep->wakes,
			plural(sleep->wakes), DURATION(sleep->asleep_seconds));
	if (sleep->waited_seconds > 0)
		fprintf(out, ", of which it waited %s for room",
			DURATION(sleep->waited_seconds));
	if (sleep->failed_sleeps > 0)
		fprintf(out, "; %" PRIu64 " attempt%s to sleep met an obstacle",
			sleep->failed_sleeps, plural(sleep->failed_sleeps));
	if (sleep->failed_wakes > 0)
		fprintf(out, "; %" PRIu64 " wake%s failed", sleep->failed_wakes,
			plural(sleep->failed_wakes));
	if (sleep->state != STATE_AWAKE)
		fprintf(out, "; last seen %s", sleep_state_names[sleep->state]);
	fputc('\n', out);

	for (int i = 0; i < sleep->staying_count; i++) {
		const struct staying *each = &sleep->staying[i];
		fprintf(out, "  %-14s %s %s%s%s\n", i ? "" : "did not sleep",
			SIZE(each->bytes), words_of(each),
			*cure_of(each) ? ". " : "", cure_of(each));
	}
}

void
sleep_print_host_bytes(FILE *out, const struct device_stats *stats,
		       const char *moment)
{
	if (stats->sleeping_bytes > 0)
		fprintf(out, "  %-14s %s asleep %s\n", "on the host",
			SIZE(stats->sleeping_bytes), moment);
	if (stats->peak_spilled_bytes > 0)
		fprintf(out, "  %-14s peak %s spilled, %s %s\n",
			stats->sleeping_bytes > 0 ? "" : "on the host",
			SIZE(stats->peak_spilled_bytes),
			SIZE(stats->spilled_bytes), moment);
}

static void
add_totals(struct json object, const struct sleep_stats *sleep)
{
	json_add_string(object, "state", sleep_state_names[sleep->state]);
	json_add_real(object, "state_seconds", sleep->state_seconds);
	json_add_count(object, "sleeps", sleep->sleeps);
	json_add_count(object, "wakes", sleep->wakes);
	json_add_count(object, "failed_sleeps", sleep->failed_sleeps);
	json_add_count(object, "failed_wakes", sleep->failed_wakes);
	json_add_real(object, "asleep_seconds", sleep->asleep_seconds);
	json_add_real(object, "waited_seconds", sleep->waited_seconds);
	struct json list = json_add_list(object, "staying");
	for (int i = 0; i < sleep->staying_count; i++) {
		const struct staying *each = &sleep->staying[i];
		struct json item = json_add_object(list, NULL);
		json_add_string_or_null(item, "reason", each->reason);
		json_add_count(item, "bytes", each->bytes);
		json_add_string(item, "text", words_of(each));
		json_add_string_or_null(item, "advice", cure_of(each));
	}
}

void
sleep_add_json(struct json row, const struct process_device *device)
{
	const struct sleep_stats *sleep = &device->process->sleep;
	json_add_count(row, "sleeping_bytes", device->stats.sleeping_bytes);
	json_add_count(row, "spilled_bytes", device->stats.spilled_bytes);
	json_add_count(row, "peak_spilled_bytes",
		       device->stats.peak_spilled_bytes);
	if (sleep->can_sleep)
		add_totals(json_add_object(row, "sleep"), sleep);
	else
		json_add_null(row, "sleep");
}
