#include "base/advice.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/trend.h"

void
advice_add_setting(struct advice_settings *list, const char *format, ...)
{
	size_t used = strlen(list->text);
	if (used > 0)
		snprintf(list->text + used, sizeof(list->text) - used, " and ");
	used = strlen(list->text);
	va_list values;
	va_start(values, format);
	vsnprintf(list->text + used, sizeof(list->text) - used, format, values);
	va_end(values);
}

static bool
is_arena(const struct advice_cache *cache)
{
	return is_named(cache->allocator, ALLOCATOR_ARENA);
}

bool
advice_is_wasteful(const struct advice_cache *peaks, uint64_t cap_bytes)
{
	uint64_t over_bytes =
		sub_saturating(peaks->held_bytes, peaks->live_bytes);
	/* Paging can still give a stranded page to any request. */
	if (!peaks->name || peaks->is_paged || peaks->live_bytes == 0)
		return false;
	if (is_arena(peaks))
		return over_bytes >= max_u64(GIB, peaks->held_bytes / 2);
	/* Whole segments are no loss to the job, but they are to the card. */
	if (over_bytes >= max_u64(GIB, peaks->held_bytes / 3))
		return true;
	/* A tenth of a small job is nothing to a large card. */
	uint64_t least_bytes =
		max_u64(peaks->held_bytes / 10,
			min_u64(peaks->held_bytes / 4, cap_bytes / 50));
	return min_u64(over_bytes, peaks->stranded_bytes) >=
	       max_u64(64 * MIB, least_bytes);
}

static bool
has_native_backing(const struct advice_job *job)
{
	return job->backing == BACKING_DRIVER || job->backing == BACKING_NONE;
}

static bool
has_auto_framework(const struct advice_job *job)
{
	return job->framework_mode == MODE_UNSET ||
	       job->framework_mode == MODE_AUTO;
}

/* A floor puts cudaMalloc on vmm too, so it may stay where it does no harm. */
static struct advice_settings
settings_for_elastic(const struct advice_job *job, bool may_keep_floor)
{
	struct advice_settings list = {0};
	if (job->growth_mode != GROWTH_ELASTIC &&
	    !(may_keep_floor && (job->floor_bytes > 0 || job->maps_plain)))
		advice_add_setting(&list, "GROWTH_MODE=elastic");
	if (!has_auto_framework(job))
		advice_add_setting(&list, "POOL_FRAMEWORK=auto");
	if (has_native_backing(job))
		advice_add_setting(&list, "POOL_BACKING=auto");
	return list;
}

/* Empty if the job asks for paging already, or could not have it. */
static struct advice_settings
settings_for_paging(const struct advice_job *job,
		    const struct advice_cache *cache, bool may_keep_floor)
{
	if (!job->can_map)
		return (struct advice_settings){0};
	struct advice_settings list = settings_for_elastic(job, may_keep_floor);
	if (is_named(cache->allocator, ALLOCATOR_EXPANDABLE))
		advice_add_setting(&list, "no expandable_segments");
	return list;
}

struct advice_settings
advice_to_use_cache(const struct advice_job *job,
		    const struct advice_cache *cache)
{
	if (is_arena(cache))
		return settings_for_elastic(job, false);
	if (is_named(cache->name, "pytorch") && !cache->is_paged)
		return settings_for_paging(job, cache, true);
	return (struct advice_settings){0};
}

struct advice
advice_for_cache(const struct advice_job *job, const struct advice_cache *cache,
		 const char *remark)
{
	struct advice_settings list = advice_to_use_cache(job, cache);
	enum advice_id id = ADVICE_NONE;
	if (*list.text)
		id = is_arena(cache) ? ADVICE_LEAVE_ARENA : ADVICE_PAGE_CACHE;
	else if (is_named(cache->name, "pytorch") && !cache->is_paged &&
		 !is_named(cache->allocator, ALLOCATOR_EXPANDABLE))
		id = ADVICE_EXPAND_SEGMENTS;

	/* Such a job has not tried paging, so expand_segments may have led
	 * here. */
	char remarks[ADVICE_TEXT_BYTES / 2];
	if (is_named(cache->allocator, ALLOCATOR_EXPANDABLE)) {
		snprintf(
			remarks, sizeof(remarks),
			"that does not help if vrampool has said that it cannot page this job%s%s",
			remark && *remark ? "; " : "", remark ? remark : "");
		remark = remarks;
	}
	return advice_make(
		id, (struct advice_values){.settings = list.text,
					   .who = is_named(cache->name, "jax")
							  ? "JAX"
							  : "TensorFlow",
					   .remark = remark});
}

struct advice
advice_for_pool(const struct advice_job *job, uint64_t stranded_bytes)
{
	enum advice_id id = job->page_bytes > 2 * MIB ? ADVICE_SMALLER_PAGES
						      : ADVICE_GROUP_BLOCKS;
	return advice_make(
		id, (struct advice_values){.size_bytes = stranded_bytes});
}

struct advice
advice_for_leak(const char *line, bool could_find_line, const char *holder)
{
	return advice_make(line              ? ADVICE_FIX_LINE
			   : could_find_line ? ADVICE_FIND_LINE
					     : ADVICE_FIX_LEAK,
			   (struct advice_values){.who = line     ? line
							 : holder ? holder
								  : "the job"});
}

struct advice
advice_for_frees(const struct advice_job *job, double wait_seconds,
		 double run_seconds)
{
	bool is_slow = wait_seconds >= 1 && wait_seconds >= run_seconds / 10;
	return advice_make(is_slow && job->free_mode != FREE_DEFERRED &&
					   job->backing != BACKING_NONE
				   ? ADVICE_DEFER_FREES
				   : ADVICE_NONE,
			   (struct advice_values){0});
}

/* A cache that may grow freely is often half as large again. */
static struct advice
for_more_room(uint64_t peak_held_bytes, uint64_t extra_bytes,
	      const char *reason)
{
	uint64_t bytes = round_up(
		peak_held_bytes + max_u64(peak_held_bytes / 2, extra_bytes) + 1,
		256 * MIB);
	return advice_make(
		ADVICE_MORE_ROOM,
		(struct advice_values){.who = reason, .size_bytes = bytes});
}

struct advice
advice_for_moves(uint64_t peak_held_bytes)
{
	return for_more_room(peak_held_bytes, 0,
			     "the job keeps moving pages, which takes time");
}

struct advice
advice_for_retries(uint64_t peak_held_bytes, uint64_t requested_bytes)
{
	/* A job has recovered only if it then got two fifths of its request. */
	return for_more_room(
		peak_held_bytes, min_u64(requested_bytes, 3 * peak_held_bytes),
		"each retry takes time, which matters only if they are frequent");
}

/* A GiB is for the context, which a cap covers. */
static struct advice
for_room_of(uint64_t needed_bytes, const char *reason)
{
	uint64_t bytes = round_up(needed_bytes + GIB, 256 * MIB);
	return advice_make(
		ADVICE_MORE_ROOM,
		(struct advice_values){.who = reason, .size_bytes = bytes});
}

struct advice
advice_for_spill(uint64_t needed_bytes)
{
	return for_room_of(
		needed_bytes,
		"the GPU reads spilled memory at the speed of the bus");
}

struct advice
advice_for_waits(uint64_t needed_bytes)
{
	return for_room_of(needed_bytes,
			   "its calls wait while other jobs hold that room");
}

struct advice
advice_for_room(const struct advice_job *job, uint64_t needed_bytes)
{
	/* A tenth for chance, and a GiB for the context, which a cap covers. */
	uint64_t limit_bytes =
		round_up(needed_bytes + needed_bytes / 10 + GIB, 256 * MIB);
	struct advice_settings list = {0};
	advice_add_setting(&list, "POOL_LIMIT=%" PRIu64 "M", limit_bytes / MIB);
	return advice_make(limit_bytes <= job->cap_bytes / 4 * 3
				   ? ADVICE_LOWER_CAP
				   : ADVICE_NONE,
			   (struct advice_values){.settings = list.text});
}

struct advice
advice_for_samples(double run_seconds)
{
	/* The interval in effect, if any, gave under a quarter as many. */
	double interval_ms = run_seconds * 1000 / (4 * TREND_MIN_SAMPLES);
	struct advice_settings list = {0};
	advice_add_setting(&list, "POOL_LOG_INTERVAL_MS=%d",
			   interval_ms < 1      ? 1
			   : interval_ms > 1000 ? 1000
						: (int)interval_ms);
	return advice_make(ADVICE_LOG_SAMPLES,
			   (struct advice_values){.settings = list.text});
}

struct advice_settings
advice_to_give_back(const struct advice_job *job, const struct options *options,
		    const struct advice_cache *cache)
{
	struct advice_settings list = {0};
	bool is_pytorch = is_named(cache->name, "pytorch");
	bool can_only_empty = cache->name && !is_arena(cache) &&
			      !(is_pytorch && job->can_map);
	if (is_arena(cache))
		list = settings_for_elastic(job, false);
	else if (is_pytorch && job->can_map)
		list = settings_for_paging(job, cache, false);
	else if (job->floor_bytes > 0 && !options->floor.is_set)
		advice_add_setting(&list, "GROWTH_MODE=auto_growth");

	if (job->floor_bytes > 0 && options->floor.is_set)
		advice_add_setting(&list, "POOL_FLOOR=0");
	if (cache->name && (options->reclaim_ms == -1 ||
			    (can_only_empty && options->reclaim_ms < 0)))
		advice_add_setting(&list, "POOL_RECLAIM_MS=10000");
	return list;
}
