#include "base/sleep_words.h"

#include "base/units.h"

const char *const sleep_state_names[SLEEP_STATE_COUNT] = {"awake", "asleep",
							  "waiting"};

const char *const sleep_trigger_names[SLEEP_TRIGGER_COUNT] = {
	"command", "timeout", "neighbour", "pressure", "priority"};

const char *const stay_reason_names[STAY_REASON_COUNT] = {
	"shared", "own_mapping", "array",  "managed",
	"graph",  "native",      "unmoved"};

const char *const sleep_trigger_words[SLEEP_TRIGGER_COUNT] = {
	[SLEEP_FOR_COMMAND] = "on command",
	[SLEEP_FOR_TIMEOUT] = "after being idle",
	[SLEEP_FOR_NEIGHBOUR] = "for a neighbour",
	[SLEEP_FOR_PRESSURE] = "because the card is nearly full",
	[SLEEP_FOR_PRIORITY] = "for a job of higher priority",
};

const char *const stay_reason_words[STAY_REASON_COUNT] = {
	[STAY_SHARED] = "shared with another process or device",
	[STAY_OWN_MAPPING] = "mapped by the job itself",
	[STAY_ARRAY] = "in CUDA arrays",
	[STAY_MANAGED] = "of managed memory",
	[STAY_GRAPH] = "of graph memory",
	[STAY_NATIVE] = "allocated by the driver, outside the pool's pages",
	[STAY_UNMOVED] = "not moved",
};

const char *const stay_reason_cures[STAY_REASON_COUNT] = {
	[STAY_OWN_MAPPING] = "If that is PyTorch's expandable_segments, start "
			     "the job without that setting.",
};

uint64_t
sleep_staying_bytes(const struct sleep_report *report)
{
	uint64_t bytes = 0;
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++)
		bytes += report->staying_bytes[reason];
	return bytes;
}

static struct units_text
seconds(uint64_t duration_ms)
{
	return units_decimal((double)duration_ms / 1000, 2);
}

void
sleep_words_add_moved(struct buffer *buffer, const struct sleep_report *report)
{
	buffer_add(buffer, "%s moved to the host in %s s",
		   units_bytes(report->moved_bytes).text,
		   seconds(report->duration_ms).text);
	if (report->released_bytes > 0)
		buffer_add(buffer, ", and %s of free memory went back",
			   units_bytes(report->released_bytes).text);
	if (report->sleeping_bytes > report->moved_bytes)
		buffer_add(buffer, "; %s is asleep in all",
			   units_bytes(report->sleeping_bytes).text);
}

void
sleep_words_add_staying(struct buffer *buffer,
			const struct sleep_report *report)
{
	uint64_t bytes = sleep_staying_bytes(report);
	if (bytes == 0) {
		buffer_add(buffer, "only the context stays on the card");
		return;
	}
	buffer_add(buffer, "%s stays on the card", units_bytes(bytes).text);
	const char *separator = ": ";
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++) {
		if (report->staying_bytes[reason] == 0)
			continue;
		buffer_add(buffer, "%s%s %s", separator,
			   units_bytes(report->staying_bytes[reason]).text,
			   stay_reason_words[reason]);
		separator = "; ";
	}
}

void
sleep_words_add_woken(struct buffer *buffer, const struct wake_report *report)
{
	buffer_add(buffer,
		   "%s came back to the card in %s s, after %s s asleep",
		   units_bytes(report->moved_bytes).text,
		   seconds(report->duration_ms).text,
		   seconds(report->slept_ms).text);
	if (report->waited_ms > 0)
		buffer_add(buffer, ", of which it waited %s s for room",
			   seconds(report->waited_ms).text);
}
