#include "base/advice_shortage.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Less than this, held by no process that we can name, is our own context. */
#define UNNAMED_LEAST_BYTES GIB

/* What the card would give the job if it had no cap. */
static uint64_t
card_room_bytes(const struct advice_shortage *shortage)
{
	return sub_saturating(shortage->job.total_bytes, shortage->other_bytes);
}

static uint64_t
room_bytes(const struct advice_shortage *shortage)
{
	uint64_t bytes =
		min_u64(card_room_bytes(shortage), shortage->job.cap_bytes);
	return shortage->group_limit_bytes
		       ? min_u64(bytes,
				 sub_saturating(shortage->group_limit_bytes,
						shortage->group_other_bytes))
		       : bytes;
}

/* It was refused, so it did not fit, even where rounding hides that. */
static uint64_t
unchanged_bytes(const struct advice_shortage *shortage)
{
	return max_u64(shortage->unchanged_bytes, room_bytes(shortage) + 1);
}

/* Whether a cap or a neighbour keeps a useful part of the card from the job. */
static bool
could_have_more(const struct advice_shortage *shortage)
{
	uint64_t bytes = room_bytes(shortage);
	return shortage->job.total_bytes - bytes >=
	       max_u64(bytes / 20,
		       min_u64(UNNAMED_LEAST_BYTES, shortage->other_bytes + 1));
}

bool
advice_blames_waste(const struct advice_shortage *shortage)
{
	uint64_t bytes = room_bytes(shortage);
	return shortage->needed_bytes <= bytes &&
	       !(shortage->is_new_peak && could_have_more(shortage) &&
		 bytes - shortage->needed_bytes < bytes / 10);
}

bool
advice_wants_neighbour(const struct advice_shortage *shortage)
{
	return shortage->other_bytes > 0 &&
	       shortage->needed_bytes <= shortage->job.total_bytes &&
	       (unchanged_bytes(shortage) > card_room_bytes(shortage) ||
		shortage->group_other_bytes > 0);
}

static bool
is(const char *text, const char *wanted)
{
	return text && strcmp(text, wanted) == 0;
}

static struct advice
for_own_limit(const struct advice_shortage *shortage)
{
	const char *name = shortage->limited_framework;
	struct advice_settings list = {0};
	if (is(name, "jax"))
		advice_add_setting(&list, "%s=1", shortage->jax_variable);
	return advice_make(
		is(name, "jax")          ? ADVICE_RAISE_JAX_LIMIT
		: is(name, "tensorflow") ? ADVICE_RAISE_TENSORFLOW_LIMIT
					 : ADVICE_RAISE_PYTORCH_LIMIT,
		(struct advice_values){.settings = list.text,
				       .size_bytes = shortage->needed_bytes});
}

static const char *
empty_call_of(const char *framework)
{
	return is(framework, "pytorch")  ? "torch.cuda.empty_cache()"
	       : is(framework, "paddle") ? "paddle.device.cuda.empty_cache()"
	       : is(framework, "cupy")
		       ? "cupy.get_default_memory_pool().free_all_blocks()"
		       : NULL;
}

/* ADVICE_NONE unless one change would free as much as the request lacks. */
static struct advice
for_waste(const struct advice_shortage *shortage)
{
	const struct advice_job *job = &shortage->job;
	const struct advice_cache *cache = &shortage->cache;
	uint64_t lacking_bytes =
		unchanged_bytes(shortage) - room_bytes(shortage);
	uint64_t cached_bytes =
		sub_saturating(cache->held_bytes, cache->live_bytes);
	uint64_t whole_bytes =
		sub_saturating(cached_bytes, cache->stranded_bytes);
	struct advice advice = {0};

	char remark[96] = "";
	if (shortage->is_new_peak)
		snprintf(
			remark, sizeof(remark),
			"the job was still growing, and may need more than its %s",
			units_bytes(room_bytes(shortage)).text);
	if (cached_bytes >= lacking_bytes && !shortage->is_in_capture)
		advice = advice_for_cache(job, cache, remark);
	bool helps_others = advice.id != ADVICE_EXPAND_SEGMENTS;
	if (advice.id && (shortage->is_asked_by_cache || helps_others))
		return advice;

	enum advice_id id = ADVICE_NONE;
	if (!shortage->is_asked_by_cache && empty_call_of(cache->name) &&
	    whole_bytes >= lacking_bytes)
		id = ADVICE_EMPTY_CACHE;
	else if (shortage->driver_pool_bytes >= lacking_bytes &&
		 !shortage->is_in_capture && job->can_map &&
		 !job->maps_ordered && job->backing != BACKING_VMM)
		id = ADVICE_MAP_PAGES;
	else if (shortage->stranded_bytes >= lacking_bytes)
		advice = advice_for_pool(job, shortage->stranded_bytes);
	/* A change to the job costs more than a higher cap. */
	if (advice.id == ADVICE_SMALLER_PAGES || advice.id == ADVICE_MAP_PAGES)
		return advice;
	return advice_make(
		id, (struct advice_values){.who = empty_call_of(cache->name),
					   .size_bytes = whole_bytes});
}

/* The settings that would let the job have that much, and their names. */
static struct advice_settings
settings_for_cap(const struct advice_shortage *shortage, uint64_t bytes,
		 struct advice_settings *names)
{
	struct advice_settings list = {0};
	uint64_t total_bytes = max_u64(shortage->job.total_bytes, 1);
	uint64_t group_bytes = bytes + shortage->group_other_bytes;
	if (shortage->limit_bytes && shortage->limit_bytes < bytes) {
		advice_add_setting(names, "POOL_LIMIT");
		advice_add_setting(&list, "POOL_LIMIT=%" PRIu64 "M",
				   round_up(bytes, MIB) / MIB);
	}
	if (shortage->fraction_bytes < bytes) {
		uint64_t percent = min_u64(
			(bytes * 100 + total_bytes - 1) / total_bytes, 100);
		advice_add_setting(names, "POOL_FRACTION");
		advice_add_setting(
			&list, "POOL_FRACTION=%s",
			percent == 100
				? "1"
				: units_decimal((double)percent / 100, 2).text);
	}
	if (shortage->group_limit_bytes &&
	    shortage->group_limit_bytes < group_bytes) {
		advice_add_setting(names, "POOL_GROUP_LIMIT");
		advice_add_setting(&list, "POOL_GROUP_LIMIT=%" PRIu64 "M",
				   round_up(group_bytes, MIB) / MIB);
	}
	return list;
}

static bool
is_hoarding(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	const struct advice_neighbour *other = &shortage->neighbour;
	uint64_t lacking_bytes = sub_saturating(
		needed_bytes, other->is_member ? room_bytes(shortage)
					       : card_room_bytes(shortage));
	return other->pid && *other->cure.text && lacking_bytes > 0 &&
	       other->spare_bytes >= lacking_bytes &&
	       needed_bytes <= shortage->job.cap_bytes;
}

static struct advice
for_neighbour(const struct advice_shortage *shortage, enum advice_id id,
	      const char *remark)
{
	const struct advice_neighbour *other = &shortage->neighbour;
	char who[ADVICE_COMMAND_BYTES + 32];
	snprintf(who, sizeof(who), "pid %d (%s)", other->pid, other->command);
	return advice_make(id,
			   (struct advice_values){
				   .settings = other->cure.text,
				   .who = who,
				   .size_bytes = id == ADVICE_NEIGHBOUR_CACHE
							 ? other->spare_bytes
							 : other->held_bytes,
				   .remark = remark});
}

struct remark {
	char text[sizeof(struct advice_settings) + 32];
};

static struct remark
also_needs(const struct advice_settings *list)
{
	struct remark remark = {""};
	if (*list->text)
		snprintf(remark.text, sizeof(remark.text),
			 "this job then also needs %s", list->text);
	return remark;
}

/* What is left when no setting makes the job's own free memory usable. */
static struct advice
for_no_room(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	const struct advice_job *job = &shortage->job;
	uint64_t wasted_bytes = needed_bytes - shortage->needed_bytes;
	uint64_t lacking_bytes = sub_saturating(needed_bytes, job->total_bytes);
	if (wasted_bytes > 0 && shortage->is_in_capture)
		return advice_make(
			ADVICE_FREE_BEFORE_CAPTURE,
			(struct advice_values){.size_bytes = wasted_bytes});
	if (wasted_bytes > 0 && shortage->stranded_bytes > lacking_bytes &&
	    !shortage->cache.name)
		return advice_for_pool(job, shortage->stranded_bytes);

	struct advice_settings list = {0};
	if (shortage->limit_bytes && shortage->limit_bytes < needed_bytes)
		advice_add_setting(&list, "no POOL_LIMIT");
	if (shortage->fraction_bytes < job->total_bytes)
		advice_add_setting(&list, "POOL_FRACTION=1");
	if (shortage->group_limit_bytes &&
	    shortage->group_limit_bytes < needed_bytes)
		advice_add_setting(&list, "no POOL_GROUP");
	return advice_make(
		ADVICE_LARGER_CARD,
		(struct advice_values){.size_bytes = needed_bytes,
				       .remark = also_needs(&list).text});
}

static struct advice
for_more_memory(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	const struct advice_neighbour *other = &shortage->neighbour;
	struct advice_settings names = {0};
	if (is_hoarding(shortage, needed_bytes))
		return for_neighbour(shortage, ADVICE_NEIGHBOUR_CACHE, NULL);
	if (needed_bytes <= card_room_bytes(shortage)) {
		struct advice_settings list = settings_for_cap(
			shortage, card_room_bytes(shortage), &names);
		if (*list.text)
			return advice_make(ADVICE_RAISE_CAP,
					   (struct advice_values){
						   .settings = list.text,
						   .who = names.text,
						   .size_bytes = needed_bytes});
	}
	if (needed_bytes > shortage->job.total_bytes ||
	    (!other->pid && shortage->other_bytes < UNNAMED_LEAST_BYTES))
		return for_no_room(shortage, needed_bytes);

	struct advice_settings list = {0};
	if (needed_bytes > shortage->job.cap_bytes)
		list = settings_for_cap(shortage, shortage->job.total_bytes,
					&names);
	struct remark remark = also_needs(&list);
	if (other->pid)
		return for_neighbour(shortage, ADVICE_NEIGHBOUR_BUSY,
				     remark.text);
	return advice_make(
		ADVICE_NEIGHBOUR_UNKNOWN,
		(struct advice_values){.size_bytes = shortage->other_bytes,
				       .remark = remark.text});
}

struct advice
advice_for_shortage(const struct advice_shortage *shortage)
{
	if (shortage->leak_line)
		return advice_for_leak(shortage->leak_line, false, NULL);
	if (shortage->limited_framework &&
	    shortage->needed_bytes <= room_bytes(shortage))
		return for_own_limit(shortage);

	uint64_t bytes = unchanged_bytes(shortage);
	bool neighbour_wastes_more = is_hoarding(shortage, bytes) &&
				     shortage->neighbour.spare_bytes >
					     bytes - shortage->needed_bytes;
	if (advice_blames_waste(shortage) && !neighbour_wastes_more) {
		struct advice advice = for_waste(shortage);
		if (advice.id)
			return advice;
	}
	return for_more_memory(shortage,
			       shortage->needed_bytes <= room_bytes(shortage)
				       ? bytes
				       : shortage->needed_bytes);
}
