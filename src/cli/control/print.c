#include "cli/control/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/sleep_words.h"
#include "base/units.h"
#include "cli/util/json.h"
#include "cli/util/text.h"

#define SIZE(bytes) units_bytes(bytes).text

static const struct {
	const char *name;
	const char *failure;
} verbs[] = {
	[CONTROL_RELEASE] = {"release", "did not release all its free memory"},
	[CONTROL_LIMIT] = {"limit", "did not change its cap"},
	[CONTROL_SLEEP] = {"sleep", "did not go to sleep"},
	[CONTROL_WAKE] = {"wake", "did not wake"},
};

static const struct {
	const char *name;
	const char *words;
} left_reasons[LEFT_REASON_COUNT] = {
	[LEFT_LIVE] = {"live", "live"},
	[LEFT_STRANDED] = {"stranded", "free, but beside live blocks"},
	[LEFT_PENDING] = {"pending", "free, but waiting for the GPU"},
	[LEFT_IN_CACHE] = {"cache", "free in a framework's cache"},
	[LEFT_IN_DRIVER_POOL] = {"driver_pool", "free in CUDA's own pools"},
};

static uint32_t
device_count_of(const struct state_file *file)
{
	return (uint32_t)min_u64(file->device_count, STATE_DEVICE_LIMIT);
}

static void
add_sleep(struct buffer *out, const struct control_reply *reply)
{
	struct sleep_report report = {.released_bytes = reply->released_bytes,
				      .moved_bytes = reply->moved_bytes,
				      .sleeping_bytes = reply->sleeping_bytes,
				      .duration_ms = reply->duration_ms};
	memcpy(report.staying_bytes, reply->staying_bytes,
	       sizeof(report.staying_bytes));
	buffer_add(out, " is %sasleep: ", *reply->obstacle ? "partly " : "");
	sleep_words_add_moved(out, &report);
	buffer_add(out, "\n");
	sleep_words_add_staying(out, &report);
	buffer_add(out, "\n");
	for (int reason = 0; reason < STAY_REASON_COUNT; reason++)
		if (report.staying_bytes[reason] && stay_reason_cures[reason])
			buffer_add(out, "%s\n", stay_reason_cures[reason]);
}

static void
add_wake(struct buffer *out, const struct control_reply *reply)
{
	buffer_add(out, " is awake%s", reply->slept_ms ? ": " : " already");
	if (reply->slept_ms)
		sleep_words_add_woken(
			out, &(struct wake_report){
				     .moved_bytes = reply->moved_bytes,
				     .slept_ms = reply->slept_ms,
				     .waited_ms = reply->waited_ms,
				     .duration_ms = reply->duration_ms});
	buffer_add(out, "\n");
}

static void
add_release(struct buffer *out, const struct control_reply *reply)
{
	if (reply->released_bytes > 0)
		buffer_add(out, " gave back %s", SIZE(reply->released_bytes));
	else
		buffer_add(out, " gave back nothing");
	buffer_add(out, "%s\n",
		   reply->is_asleep ? ", and is still asleep" : "");
	uint64_t left_bytes = 0;
	for (int reason = 0; reason < LEFT_REASON_COUNT; reason++)
		left_bytes += reply->staying_bytes[reason];
	if (left_bytes == 0)
		buffer_add(out, "only the context stays on the card");
	else
		buffer_add(out, "%s stays on the card", SIZE(left_bytes));
	const char *separator = ": ";
	for (int reason = 0; reason < LEFT_REASON_COUNT; reason++) {
		if (reply->staying_bytes[reason] == 0)
			continue;
		buffer_add(out, "%s%s %s", separator,
			   SIZE(reply->staying_bytes[reason]),
			   left_reasons[reason].words);
		separator = "; ";
	}
	buffer_add(out, "\n");
}

static void
add_limit(struct buffer *out, const struct state_file *file,
	  const struct control_reply *reply)
{
	buffer_add(out, " has its new limit");
	if (reply->released_bytes > 0)
		buffer_add(out, ", and gave back %s",
			   SIZE(reply->released_bytes));
	buffer_add(out, "\n");
	for (uint32_t i = 0; i < device_count_of(file); i++) {
		const struct state_device *slot = &file->devices[i];
		buffer_add(out, "device %" PRId64 " has a cap of %s",
			   slot->device, SIZE(slot->cap_bytes));
		if (slot->cap_bytes > slot->limit_bytes)
			buffer_add(
				out,
				", which is what the job holds; it falls to %s as the job frees memory",
				SIZE(slot->limit_bytes));
		buffer_add(out, "\n");
	}
}

static void
print_figures(enum control_verb verb, const struct target *target,
	      const struct control_reply *reply)
{
	struct buffer out;
	buffer_init(&out);
	buffer_add(&out, "pid %d", target->pid);
	if (verb == CONTROL_RELEASE)
		add_release(&out, reply);
	else if (verb == CONTROL_LIMIT)
		add_limit(&out, target->file, reply);
	else if (verb == CONTROL_SLEEP)
		add_sleep(&out, reply);
	else
		add_wake(&out, reply);
	if (reply->floor_bytes > 0)
		buffer_add(
			&out,
			"Its floor of %s has ended; 'vrampool limit %d " CONTROL_OWN_LIMIT
			"' brings it back.\n",
			SIZE(reply->floor_bytes), target->pid);
	char remark[sizeof(reply->remark)];
	text_clean(remark, sizeof(remark), reply->remark);
	if (*remark)
		buffer_add(&out, "%s\n", remark);
	fputs(out.text, stdout);
	buffer_destroy(&out);
}

void
control_print_text(enum control_verb verb, const struct target *target,
		   const struct outcome *outcome)
{
	const struct control_reply *reply = &outcome->reply;
	bool is_partly_asleep =
		outcome->has_reply && verb == CONTROL_SLEEP && reply->is_asleep;
	bool has_done_part =
		is_partly_asleep ||
		(outcome->has_reply && verb == CONTROL_RELEASE &&
		 (reply->released_bytes || reply->staying_bytes[LEFT_PENDING]));
	if (!outcome->reason || has_done_part)
		print_figures(verb, target, reply);
	fflush(stdout);
	if (outcome->reason)
		cli_say("pid %d %s, because %s", target->pid,
			is_partly_asleep     ? "stopped short"
			: outcome->has_reply ? verbs[verb].failure
					     : "gave no answer",
			outcome->reason);
}

static void
add_json_devices(struct json root, const struct state_file *file)
{
	struct json list = json_add_list(root, "devices");
	for (uint32_t i = 0; i < device_count_of(file); i++) {
		const struct state_device *slot = &file->devices[i];
		struct json device = json_add_object(list, NULL);
		json_add_count(device, "device", (uint64_t)slot->device);
		json_add_count(device, "limit_bytes", slot->limit_bytes);
		json_add_count(device, "cap_bytes", slot->cap_bytes);
		json_add_count(device, "live_bytes", slot->counters.live_bytes);
		json_add_count(device, "held_bytes", slot->counters.held_bytes);
	}
}

static void
add_json_reply(struct json root, enum control_verb verb,
	       const struct control_reply *reply)
{
	json_add_bool(root, "asleep", reply->is_asleep);
	json_add_count(root, "released_bytes", reply->released_bytes);
	json_add_count(root, "ended_floor_bytes", reply->floor_bytes);
	json_add_count(root, "moved_bytes", reply->moved_bytes);
	json_add_count(root, "sleeping_bytes", reply->sleeping_bytes);
	json_add_count(root, "duration_ms", reply->duration_ms);
	json_add_count(root, "waited_ms", reply->waited_ms);
	struct json staying = json_add_object(root, "staying_bytes");
	for (int i = 0; verb == CONTROL_SLEEP && i < STAY_REASON_COUNT; i++)
		json_add_count(staying, stay_reason_names[i],
			       reply->staying_bytes[i]);
	for (int i = 0; verb == CONTROL_RELEASE && i < LEFT_REASON_COUNT; i++)
		json_add_count(staying, left_reasons[i].name,
			       reply->staying_bytes[i]);
	json_add_string_or_null(root, "remark", reply->remark);
}

void
control_print_json(enum control_verb verb, const struct target *target,
		   const struct outcome *outcome)
{
	struct json root = json_begin();
	json_add_count(root, "schema", 1);
	json_add_string(root, "type", verbs[verb].name);
	json_add_count(root, "pid", (uint64_t)target->pid);
	json_add_bool(root, "done", !outcome->reason);
	json_add_string_or_null(root, "reason",
				outcome->reason ? outcome->reason : "");
	if (outcome->has_reply) {
		add_json_reply(root, verb, &outcome->reply);
		add_json_devices(root, target->file);
	}
	json_print(root, JSON_ONE_LINE);
}
