#include "base/advice_shortage.h"

#include <stdio.h>
#include <string.h>

#include "base/advice_cap.h"

/* These run on the stack of a job's thread, so large frames must not add up. */
#define OWN_FRAME __attribute__((noinline))

/* Less than this, held by no process that we can name, is the driver's own. */
static uint64_t
unnamed_least_bytes(const struct advice_shortage *shortage)
{
	return shortage->is_context_known
		       ? min_u64(GIB, shortage->job.total_bytes / 8)
		       : GIB;
}

/* What the card would give the job if it had no cap. */
static uint64_t
card_room_bytes(const struct advice_shortage *shortage)
{
	return sub_saturating(shortage->job.total_bytes, shortage->other_bytes);
}

static uint64_t
room_bytes(const struct advice_shortage *shortage)
{
	return min_u64(card_room_bytes(shortage), shortage->allowed_bytes);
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
	       max_u64(bytes / 20, min_u64(unnamed_least_bytes(shortage),
					   shortage->other_bytes + 1));
}

bool
advice_blames_waste(const struct advice_shortage *shortage)
{
	uint64_t bytes = room_bytes(shortage);
	/*
	 * Of the training jobs that fail at a new peak within a tenth of their
	 * room, about half have more to come. A higher cap cures both halves.
	 * Other ways to more memory cost more, and need stronger evidence; so
	 * does a job that has wasted a good part of its room.
	 */
	bool prefers_cap = card_room_bytes(shortage) - bytes >= bytes / 10 &&
			   shortage->cache.stranded_bytes < bytes / 5;
	uint64_t margin_bytes = !shortage->is_new_peak      ? 0
				: prefers_cap               ? bytes / 10
				: could_have_more(shortage) ? bytes / 25
							    : bytes / 100;
	return shortage->needed_bytes + margin_bytes <= bytes;
}

bool
advice_wants_neighbour(const struct advice_shortage *shortage)
{
	return shortage->other_bytes > 0 &&
	       shortage->needed_bytes <= shortage->job.total_bytes &&
	       (unchanged_bytes(shortage) > card_room_bytes(shortage) ||
		shortage->group_other_bytes > 0);
}

bool
advice_wants_member(const struct advice_shortage *shortage)
{
	return shortage->group_other_bytes > 0 &&
	       unchanged_bytes(shortage) <= card_room_bytes(shortage);
}

static bool
is_arena(const struct advice_shortage *shortage)
{
	return shortage->is_asked_by_cache &&
	       is_named(shortage->cache.allocator, ALLOCATOR_ARENA);
}

/* The settings with which the framework could put that much to use. */
static void
add_framework_settings(struct advice_settings *list,
		       const struct advice_shortage *shortage, uint64_t bytes)
{
	uint64_t needed_bytes = shortage->needed_bytes;
	bool wants_all =
		is_named(shortage->asker, "jax") &&
		(shortage->is_own_limit || needed_bytes > bytes / 4 * 3);
	bool would_waste =
		!is_arena(shortage) ? shortage->cache.stranded_bytes > 0 &&
					      unchanged_bytes(shortage) > bytes
		/* An arena of the whole cap would leave no room for kernels. */
		: is_named(shortage->asker, "jax")
			? wants_all
			: needed_bytes + ADVICE_ARENA_RESERVE_BYTES > bytes;
	if (shortage->is_asked_by_cache && would_waste) {
		struct advice_settings more =
			advice_to_use_cache(&shortage->job, &shortage->cache);
		if (*more.text)
			advice_add_setting(list, "%s", more.text);
	}
	if (wants_all && shortage->jax_variable)
		advice_add_setting(list, "%s=1", shortage->jax_variable);
	if (shortage->has_own_limit)
		advice_add_setting(list, "no memory_limit");
}

struct remark {
	char text[sizeof(struct advice_settings) + 128];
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

/* Later steps may need more than this one, and the cure must cover that. */
static struct remark
in_case_it_grows(const struct advice_shortage *shortage)
{
	struct remark remark = {""};
	struct advice_settings names = {0};
	struct advice_settings list = {0};
	if (could_have_more(shortage))
		list = advice_cap_settings(shortage, card_room_bytes(shortage),
					   &names);
	const char *lead =
		shortage->is_size_unknown
			? "the error gave no size, but the next one would; "
			: "";
	if (*list.text)
		snprintf(remark.text, sizeof(remark.text),
			 "%sif its tensors outgrow %s, add %s", lead,
			 units_bytes(room_bytes(shortage)).text, list.text);
	else if (shortage->is_new_peak || shortage->is_size_unknown)
		snprintf(remark.text, sizeof(remark.text),
			 "%sthe job may still need more than its %s", lead,
			 units_bytes(room_bytes(shortage)).text);
	return remark;
}

OWN_FRAME static struct advice
for_own_limit(const struct advice_shortage *shortage)
{
	const char *name = shortage->asker;
	struct advice_settings list = {0};
	if (is_named(name, "jax") && !shortage->jax_variable)
		advice_add_setting(
			&list,
			"no memory_fraction in jax_pjrt_client_create_options");
	struct advice_shortage lifted = *shortage;
	lifted.has_own_limit = false;
	if (is_named(name, "jax") || is_arena(shortage))
		add_framework_settings(&list, &lifted, room_bytes(shortage));
	struct remark remark = is_named(name, "jax") || !*list.text
				       ? in_case_it_grows(shortage)
				       : also_needs(&list);
	return advice_make(
		is_named(name, "jax")          ? ADVICE_RAISE_JAX_LIMIT
		: is_named(name, "tensorflow") ? ADVICE_RAISE_TENSORFLOW_LIMIT
					       : ADVICE_RAISE_PYTORCH_LIMIT,
		(struct advice_values){.settings = list.text,
				       .size_bytes = shortage->needed_bytes,
				       .remark = remark.text});
}

static const char *
empty_call_of(const char *framework)
{
	return is_named(framework, "pytorch") ? "torch.cuda.empty_cache()"
	       : is_named(framework, "paddle")
		       ? "paddle.device.cuda.empty_cache()"
	       : is_named(framework, "cupy")
		       ? "cupy.get_default_memory_pool().free_all_blocks()"
		       : NULL;
}

/* ADVICE_NONE unless one change would free as much as the request lacks. */
OWN_FRAME static struct advice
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

	if ((cached_bytes >= lacking_bytes || is_arena(shortage)) &&
	    !shortage->is_in_capture)
		advice = advice_for_cache(job, cache,
					  in_case_it_grows(shortage).text);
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
	if (advice.id == ADVICE_SMALLER_PAGES)
		return advice;
	return advice_make(
		id, (struct advice_values){.who = empty_call_of(cache->name),
					   .size_bytes = whole_bytes});
}

/* What is left when no setting makes the job's own free memory usable. */
OWN_FRAME static struct advice
for_no_room(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	const struct advice_job *job = &shortage->job;
	uint64_t wasted_bytes = needed_bytes - shortage->needed_bytes;
	uint64_t lacking_bytes =
		sub_saturating(needed_bytes, card_room_bytes(shortage));
	uint64_t pool_bytes =
		shortage->stranded_bytes + shortage->driver_pool_bytes;
	if (wasted_bytes > 0 && shortage->is_in_capture && pool_bytes > 0 &&
	    pool_bytes >= lacking_bytes)
		return advice_make(
			ADVICE_FREE_BEFORE_CAPTURE,
			(struct advice_values){.size_bytes = pool_bytes});
	if (wasted_bytes > 0 && shortage->stranded_bytes >= lacking_bytes &&
	    shortage->stranded_bytes > 0 && !shortage->cache.name)
		return advice_for_pool(job, shortage->stranded_bytes);

	/* What no setting named here makes usable must fit on that card too. */
	struct advice_settings list = {0};
	add_framework_settings(&list, shortage, shortage->needed_bytes);
	uint64_t bytes = max_u64(
		needed_bytes,
		shortage->needed_bytes + pool_bytes +
			(*list.text ? 0 : shortage->cache.stranded_bytes));
	if (shortage->other_bytes < unnamed_least_bytes(shortage))
		bytes += shortage->other_bytes;

	advice_cap_add_removal(&list, shortage, bytes);
	char remark[sizeof(struct remark) + 64];
	snprintf(remark, sizeof(remark), "%s%s%s",
		 shortage->is_new_peak
			 ? "it was still growing, so leave a margin"
			 : "",
		 shortage->is_new_peak && *list.text ? "; " : "",
		 also_needs(&list).text);
	return advice_make(
		ADVICE_LARGER_CARD,
		(struct advice_values){.size_bytes = bytes, .remark = remark});
}

/* What the listed neighbours must give up for the job to have that much. */
static uint64_t
owed_bytes(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	return sub_saturating(needed_bytes,
			      shortage->neighbours.are_members
				      ? room_bytes(shortage)
				      : card_room_bytes(shortage));
}

static bool
are_hoarding(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	uint64_t bytes = owed_bytes(shortage, needed_bytes);
	return bytes > 0 &&
	       advice_neighbours_spare_bytes(&shortage->neighbours) >= bytes &&
	       (needed_bytes <= shortage->job.cap_bytes ||
		!shortage->neighbours.are_members);
}

OWN_FRAME static struct advice
for_neighbours(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	const struct advice_neighbours *all = &shortage->neighbours;
	uint64_t bytes = owed_bytes(shortage, needed_bytes);
	uint64_t named_bytes = advice_neighbours_held_bytes(all);
	uint64_t unnamed_bytes =
		sub_saturating(shortage->other_bytes, named_bytes);
	struct advice_settings names = {0};
	struct advice_settings list = {0};
	if (needed_bytes > shortage->job.cap_bytes)
		list = advice_cap_settings(shortage, shortage->job.total_bytes,
					   &names);
	add_framework_settings(&list, shortage,
			       *list.text ? shortage->job.total_bytes
					  : shortage->job.cap_bytes);
	struct remark remark = also_needs(&list);

	if (advice_neighbours_can_obey(all, bytes))
		return advice_to_command_neighbours(all, bytes, remark.text);
	if (are_hoarding(shortage, needed_bytes))
		return advice_for_spare_neighbours(all, bytes, remark.text);
	if (named_bytes >= bytes ||
	    all->most_held[ADVICE_NEIGHBOUR_LIMIT - 1].pid ||
	    (named_bytes > 0 && unnamed_bytes < bytes))
		return advice_for_busy_neighbours(all, bytes, remark.text);
	return advice_make(ADVICE_NEIGHBOUR_UNKNOWN,
			   (struct advice_values){.size_bytes = unnamed_bytes,
						  .remark = remark.text});
}

/* For a job that might fit after all, though that is in doubt. */
static struct remark
to_keep_the_cap(const struct advice_shortage *shortage,
		const struct advice_settings *given)
{
	struct remark remark = {""};
	struct advice_settings list =
		advice_to_use_cache(&shortage->job, &shortage->cache);
	if (shortage->is_asked_by_cache && shortage->cache.stranded_bytes > 0 &&
	    shortage->needed_bytes <= room_bytes(shortage) && *list.text &&
	    !strstr(given->text, list.text))
		snprintf(
			remark.text, sizeof(remark.text),
			"if the cap must stay, %s may be enough, unless the tensors grow further",
			list.text);
	return remark;
}

static struct advice
for_more_memory(const struct advice_shortage *shortage, uint64_t needed_bytes)
{
	if (are_hoarding(shortage, needed_bytes))
		return for_neighbours(shortage, needed_bytes);

	uint64_t bytes = card_room_bytes(shortage);
	struct advice_settings names = {0};
	struct advice_settings list =
		advice_cap_settings(shortage, bytes, &names);
	if (needed_bytes <= bytes && *list.text) {
		add_framework_settings(&list, shortage, bytes);
		return advice_make(
			ADVICE_RAISE_CAP,
			(struct advice_values){
				.settings = list.text,
				.who = names.text,
				.remark = to_keep_the_cap(shortage, &list).text,
				.size_bytes = needed_bytes});
	}

	uint64_t named_bytes =
		advice_neighbours_held_bytes(&shortage->neighbours);
	uint64_t freed_bytes =
		shortage->other_bytes < unnamed_least_bytes(shortage)
			? named_bytes
			: shortage->other_bytes;
	return freed_bytes > 0 && needed_bytes <= bytes + freed_bytes
		       ? for_neighbours(shortage, needed_bytes)
		       : for_no_room(shortage, needed_bytes);
}

struct advice
advice_for_shortage(const struct advice_shortage *shortage)
{
	if (shortage->claimed_bytes > 0)
		return advice_make(
			ADVICE_RAISE_PRIORITY,
			(struct advice_values){
				.size_bytes = shortage->claimed_bytes});
	if (shortage->leak_line &&
	    unchanged_bytes(shortage) <=
		    room_bytes(shortage) + shortage->leaked_bytes)
		return advice_for_leak(shortage->leak_line, false, NULL);
	bool could_fit = shortage->needed_bytes <= room_bytes(shortage);
	if (shortage->is_own_limit && could_fit)
		return for_own_limit(shortage);

	uint64_t bytes = unchanged_bytes(shortage);
	bool neighbours_waste_more =
		are_hoarding(shortage, bytes) &&
		advice_neighbours_spare_bytes(&shortage->neighbours) >
			bytes - shortage->needed_bytes;
	if (advice_blames_waste(shortage) && !neighbours_waste_more) {
		struct advice advice = for_waste(shortage);
		if (advice.id)
			return advice;
	}
	return for_more_memory(shortage,
			       could_fit ? bytes : shortage->needed_bytes);
}
