#include "cli/logs/sleep_stats.h"

#include <string.h>

#include "cli/logs/object.h"

/* The counts stand in for a word that is missing, or of a later release. */
static enum sleep_state
read_state(struct object *object, const struct sleep_stats *stats)
{
	char name[16];
	OBJECT_STRING(object, "state", name);
	for (enum sleep_state state = 0; state < SLEEP_STATE_COUNT; state++)
		if (strcmp(name, sleep_state_names[state]) == 0)
			return state;
	return stats->sleeps > stats->wakes ? STATE_ASLEEP : STATE_AWAKE;
}

void
sleep_stats_read(struct object *object, struct sleep_stats *stats)
{
	stats->can_sleep = object->members.obj != NULL;
	stats->state_seconds =
		object_number(object, "state_seconds", MAX_SECONDS);
	stats->sleeps = object_count(object, "sleeps");
	stats->wakes = object_count(object, "wakes");
	stats->failed_sleeps = object_count(object, "failed_sleeps");
	stats->failed_wakes = object_count(object, "failed_wakes");
	stats->asleep_seconds =
		object_number(object, "asleep_seconds", MAX_SECONDS);
	stats->waited_seconds =
		object_number(object, "waited_seconds", MAX_SECONDS);
	stats->state = read_state(object, stats);

	yyjson_arr_iter items = object_list(object, "staying");
	struct object item = *object;
	for (stats->staying_count = 0; object_next(&items, stats->staying_count,
						   SLEEP_MAX_REASONS, &item);) {
		struct staying *each = &stats->staying[stats->staying_count++];
		OBJECT_STRING(&item, "reason", each->reason);
		each->bytes = object_count(&item, "bytes");
	}
}

void
sleep_stats_follow_move(struct sleep_stats *stats, uint64_t sampled_bytes,
			uint64_t sleeping_bytes)
{
	enum sleep_state state = stats->state;
	if (sleeping_bytes < sampled_bytes)
		state = sleeping_bytes > 0 ? STATE_ASLEEP : STATE_AWAKE;
	else if (sleeping_bytes > 0 && state == STATE_AWAKE)
		state = STATE_ASLEEP;
	if (state == stats->state)
		return;
	stats->can_sleep = true;
	stats->sleeps += stats->state == STATE_AWAKE;
	stats->state = state;
	stats->state_seconds = 0;
}
