#include "base/advice_cap.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static uint64_t
limit_bytes(const struct advice_shortage *shortage)
{
	return options_limit_bytes(&shortage->options->limit, shortage->device);
}

static uint64_t
group_limit_bytes(const struct advice_shortage *shortage)
{
	return options_limit_bytes(&shortage->options->group_limit,
				   shortage->device);
}

/* Sizes by device are given whole, so that the other devices keep theirs. */
static void
add_limit(struct advice_settings *list, const char *name,
	  const struct limits *limits, int device, uint64_t bytes)
{
	uint64_t mib = round_up(bytes, MIB) / MIB;
	char pairs[96] = "";
	size_t used = 0;
	for (size_t i = 0; i < limits->pair_count && used < sizeof(pairs); i++)
		used += (size_t)snprintf(
			pairs + used, sizeof(pairs) - used, "%s%d=%" PRIu64 "M",
			i ? "," : "", limits->pairs[i].device,
			limits->pairs[i].device == device
				? mib
				: round_up(limits->pairs[i].bytes, MIB) / MIB);
	if (used == 0)
		advice_add_setting(list, "%s=%" PRIu64 "M", name, mib);
	else if (used < sizeof(pairs))
		advice_add_setting(list, "%s=%s", name, pairs);
	else
		advice_add_setting(list, "%" PRIu64 "M for device %d in %s",
				   mib, device, name);
}

/* The share of the card that holds, given whether POOL_LIMIT stays set. */
static double
fraction_of(const struct advice_shortage *shortage, bool has_limit)
{
	if (shortage->options->fraction > 0)
		return shortage->options->fraction;
	bool has_floor = options_floor_bytes(shortage->options,
					     shortage->job.total_bytes) > 0;
	return has_floor && !has_limit ? FRACTION_WITH_FLOOR : 1;
}

static void
add_own_cap(struct advice_settings *list, struct advice_settings *names,
	    const struct advice_shortage *shortage, uint64_t bytes)
{
	uint64_t total_bytes = max_u64(shortage->job.total_bytes, 1);
	if (limit_bytes(shortage) && limit_bytes(shortage) < bytes) {
		advice_add_setting(names, "POOL_LIMIT");
		add_limit(list, "POOL_LIMIT", &shortage->options->limit,
			  shortage->device, bytes);
	}
	if (fraction_of(shortage, limit_bytes(shortage)) * (double)total_bytes +
		    1 <
	    (double)bytes) {
		uint64_t percent = min_u64(
			(bytes * 100 + total_bytes - 1) / total_bytes, 100);
		advice_add_setting(names, "POOL_FRACTION");
		advice_add_setting(
			list, "POOL_FRACTION=%s",
			percent == 100
				? "1"
				: units_decimal((double)percent / 100, 2).text);
	}
}

struct advice_settings
advice_cap_settings(const struct advice_shortage *shortage, uint64_t bytes,
		    struct advice_settings *names)
{
	const struct options *options = shortage->options;
	struct advice_settings list = {0};
	uint64_t group_bytes = bytes + shortage->group_other_bytes;

	/* Only a new start changes a group's limit, and it ends a command's. */
	uint64_t most_bytes =
		group_limit_bytes(shortage)
			? min_u64(bytes, group_limit_bytes(shortage))
			: bytes;
	if (shortage->commanded_bytes > 0 &&
	    shortage->commanded_bytes < round_down(most_bytes, MIB) &&
	    shortage->needed_bytes <= most_bytes &&
	    shortage->allowed_bytes >= shortage->job.cap_bytes) {
		advice_add_setting(names, "the limit that a command has set");
		advice_add_setting(&list, "vrampool limit %d %d=%" PRIu64 "M",
				   shortage->pid, shortage->device,
				   most_bytes / MIB);
		return list;
	}
	if (shortage->commanded_bytes < bytes || group_limit_bytes(shortage))
		add_own_cap(&list, names, shortage, bytes);
	if (group_limit_bytes(shortage) &&
	    group_limit_bytes(shortage) < group_bytes) {
		advice_add_setting(names, "POOL_GROUP_LIMIT");
		add_limit(&list, "POOL_GROUP_LIMIT", &options->group_limit,
			  shortage->device, group_bytes);
		size_t used = strlen(list.text);
		snprintf(list.text + used, sizeof(list.text) - used,
			 " for every member");
	} else if (!*list.text && group_limit_bytes(shortage) &&
		   shortage->allowed_bytes + bytes / 20 < bytes) {
		/* Where members disagree, the lowest limit holds. */
		advice_add_setting(names, "POOL_GROUP_LIMIT");
		advice_add_setting(&list, "this job's value for every member");
	}
	return list;
}

void
advice_cap_add_removal(struct advice_settings *list,
		       const struct advice_shortage *shortage, uint64_t bytes)
{
	bool keeps_limit = limit_bytes(shortage) >= bytes;
	if (limit_bytes(shortage) && !keeps_limit)
		advice_add_setting(list, "no POOL_LIMIT");
	if (fraction_of(shortage, keeps_limit) < 1)
		advice_add_setting(list, "POOL_FRACTION=1");
	if (group_limit_bytes(shortage) && group_limit_bytes(shortage) < bytes)
		advice_add_setting(list,
				   "no POOL_GROUP and no POOL_GROUP_LIMIT");
}
