/* The JSON log: one record a line. Fields are only ever added. */
#include <inttypes.h>
#include <time.h>

#include "base/clock.h"
#include "base/units.h"
#include "log/format.h"
#include "log/json_sleep.h"
#include "log/json_writer.h"
#include "log/lines.h"

#define JSON_SCHEMA 1

/* gmtime_r() takes a lock, which an interrupted thread may hold at exit. */
static void
add_time(struct buffer *out)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	long days = now.tv_sec / 86400;
	long seconds = now.tv_sec % 86400;
	int year = 1970;
	int month = 0;
	for (;;) {
		static const int lengths[] = {31, 28, 31, 30, 31, 30,
					      31, 31, 30, 31, 30, 31};
		bool is_leap =
			year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
		int length = lengths[month] + (month == 1 && is_leap);
		if (days < length)
			break;
		days -= length;
		month = (month + 1) % 12;
		year += month == 0;
	}
	json_key(out, "time");
	buffer_add(out, "\"%04d-%02d-%02ldT%02ld:%02ld:%02ld.%03ldZ\"", year,
		   month + 1, days + 1, seconds / 3600, seconds / 60 % 60,
		   seconds % 60, now.tv_nsec / 1000000);
}

static void
open_record(struct buffer *out, const struct identity *identity,
	    const char *type)
{
	buffer_add(out, "{");
	json_count(out, "schema", JSON_SCHEMA);
	json_string(out, "type", type);
	add_time(out);
	json_count(out, "pid", (uint64_t)identity->pid);
	json_string(out, "host", identity->host);
	if (identity->rank < 0)
		buffer_add(out, ",\"rank\":null");
	else
		json_count(out, "rank", (uint64_t)identity->rank);
	json_decimal(out, "elapsed_seconds",
		     (double)(clock_now_us() - identity->started_us) / 1e6, 3);
}

static void
close_record(struct buffer *out)
{
	buffer_add(out, "}\n");
}

static void
add_sample(struct buffer *out, const struct pool_sample *sample)
{
	json_count(out, "live_bytes", sample->live_bytes);
	json_count(out, "held_bytes", sample->held_bytes);
	json_count(out, "pool_free_bytes", sample->free_bytes);
	json_count(out, "largest_free_bytes", sample->largest_free_bytes);
	json_count(out, "stranded_bytes", sample->stranded_bytes);
	json_decimal(out, "fragmentation_percent",
		     sample->fragmentation_percent, 2);
}

static void
add_stat(struct buffer *out, const char *key, uint64_t value)
{
	if (value != STAT_UNKNOWN) {
		json_count(out, key, value);
		return;
	}
	json_key(out, key);
	buffer_add(out, "null");
}

static void
add_framework_sample(struct buffer *out, const struct framework_sample *sample)
{
	add_stat(out, "live_bytes", sample->live_bytes);
	add_stat(out, "held_bytes", sample->held_bytes);
	add_stat(out, "largest_free_bytes", sample->largest_free_bytes);
	add_stat(out, "stranded_bytes", sample->stranded_bytes);
	double index = framework_index(sample);
	if (index < 0)
		add_stat(out, "fragmentation_percent", STAT_UNKNOWN);
	else
		json_decimal(out, "fragmentation_percent", index, 2);
}

static void
add_framework(struct buffer *out, const struct framework_stats *stats)
{
	json_open_item(out);
	json_string(out, "name", stats->name);
	json_string(out, "allocator",
		    stats->allocator ? stats->allocator : "unseen");
	json_flag(out, "has_cache", !stats->is_uncached);
	json_flag(out, "paged", stats->is_paged);
	add_framework_sample(out, &stats->now);
	json_count(out, "absent_bytes", stats->absent_bytes);
	add_stat(out, "peak_live_bytes", stats->peak_live_bytes);
	add_stat(out, "peak_held_bytes", stats->peak_held_bytes);
	add_stat(out, "peak_stranded_bytes", stats->peak_stranded_bytes);
	json_count(out, "reclaims", stats->reclaims);
	json_count(out, "reclaimed_bytes", stats->reclaimed_bytes);
	json_open_object(out, "at_peak");
	add_framework_sample(out, &stats->at_peak);
	buffer_add(out, "}}");
}

static void
add_frameworks(struct buffer *out, const struct framework_stats *frameworks)
{
	json_open_list(out, "frameworks");
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		if (frameworks[i].name)
			add_framework(out, &frameworks[i]);
	buffer_add(out, "]");
}

static void
add_map(struct buffer *out, const struct pool_map *map, const char *key,
	const char *size_key, const char *segments_key)
{
	json_string(out, key, map->cells);
	json_count(out, size_key, map->size_bytes);
	json_open_list(out, segments_key);
	const char *separator = "";
	for (int i = 0; i < POOL_MAP_CELLS; i++) {
		if (!(map->segment_starts[i / 64] >> i % 64 & 1))
			continue;
		buffer_add(out, "%s%d", separator, i);
		separator = ",";
	}
	buffer_add(out, "]");
}

static void
add_refusal(struct buffer *out, const struct refusal *refusal)
{
	json_count(out, "device", (uint64_t)refusal->device);
	json_count(out, "requested_bytes", refusal->requested_bytes);
	json_string(out, "cause", refusal_cause_name(refusal->cause));
	json_count(out, "total_bytes", refusal->total_bytes);
	json_count(out, "cap_bytes", refusal->cap_bytes);
	json_count(out, "card_free_bytes", refusal->card_free_bytes);
	json_count(out, "other_bytes", refusal->other_bytes);
	json_count(out, "group_other_bytes", refusal->group_other_bytes);
	if (refusal->spilled_bytes > 0)
		json_count(out, "spilled_bytes", refusal->spilled_bytes);
	add_sample(out, &refusal->pool);
	json_count(out, "refusals", refusal->ordinal);
	json_string(out, "advice", refusal->advice.text);
	json_string(out, "cure", advice_name(refusal->advice.id));
	json_flag(out, "recovered", refusal->is_recovered);
	json_string(out, "caller", holders_names[refusal->caller]);
	json_open_list(out, "holders");
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		if (refusal->holder_bytes[i] == 0)
			continue;
		json_open_item(out);
		json_string(out, "library", holders_names[i]);
		json_count(out, "live_bytes", refusal->holder_bytes[i]);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
	add_frameworks(out, refusal->frameworks);
	lines_add_json(out, &refusal->lines);
	if (*refusal->map.cells)
		add_map(out, &refusal->map, "map", "map_bytes", "map_segments");
}

static void
add_counter(struct buffer *out, const char *key, const char *name,
	    const struct counter *share)
{
	if (share->allocations == 0)
		return;
	json_open_item(out);
	json_string(out, key, name);
	json_count(out, "live_bytes", share->live_bytes);
	json_count(out, "peak_live_bytes", share->peak_live_bytes);
	json_count(out, "live_blocks", share->live_blocks);
	json_count(out, "allocations", share->allocations);
	buffer_add(out, "}");
}

static void
add_usage(struct buffer *out, const struct device_snapshot *device)
{
	static const char *const routes[ROUTE_COUNT] = {
		"malloc", "stream_ordered", "pitched", "managed",
		"array",  "mem_create",     "graph"};
	const struct counters *counters = &device->pool.counters;
	json_open_list(out, "holders");
	for (int i = 0; i < HOLDER_LIMIT; i++)
		add_counter(out, "library", holders_names[i],
			    &counters->holders[i]);
	buffer_add(out, "]");
	json_open_list(out, "routes");
	for (int i = 0; i < ROUTE_COUNT; i++)
		add_counter(out, "route", routes[i], &counters->routes[i]);
	buffer_add(out, "]");

	json_open_list(out, "sizes");
	for (int i = 0; i < SIZE_BUCKETS; i++) {
		if (counters->sizes[i] == 0)
			continue;
		json_open_item(out);
		json_count(out, "up_to_bytes", UINT64_C(1) << i);
		json_count(out, "allocations", counters->sizes[i]);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
}

/* What the report needs in order to give the log's advice. */
static void
add_settings(struct buffer *out, const struct advice_job *job)
{
	json_open_object(out, "settings");
	if (job->growth_mode != GROWTH_UNSET)
		json_string(out, "GROWTH_MODE",
			    growth_mode_names[job->growth_mode]);
	if (job->framework_mode != MODE_UNSET)
		json_string(out, "POOL_FRAMEWORK",
			    framework_mode_names[job->framework_mode]);
	if (job->backing != BACKING_AUTO)
		json_string(out, "POOL_BACKING", backing_names[job->backing]);
	if (job->free_mode != FREE_SYNC)
		json_string(out, "POOL_FREE", free_mode_names[job->free_mode]);
	buffer_add(out, "}");
	json_flag(out, "can_map", job->can_map);
}

static void
add_device(struct buffer *out, const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	json_count(out, "device", (uint64_t)device->device);
	json_string(out, "uuid", device->uuid);
	json_string(out, "backing", device->backing);
	json_string(out, "ordered_backing", device->ordered_backing);
	if (pool->vmm_page_bytes > 0)
		json_count(out, "vmm_page_bytes", pool->vmm_page_bytes);
	json_count(out, "total_bytes", device->total_bytes);
	json_count(out, "cap_bytes", device->cap_bytes);
	json_count(out, "floor_bytes", device->floor_bytes);
	add_sample(out, &pool->now);
	if (device->is_overhead_known)
		json_count(out, "overhead_bytes", device->overhead_bytes);
	else
		buffer_add(out, ",\"overhead_bytes\":null");
	if (*device->group) {
		json_string(out, "group", device->group);
		json_count(out, "group_limit_bytes", device->group_limit_bytes);
		json_count(out, "group_other_bytes", device->group_other_bytes);
	}
	json_count(out, "managed_bytes", device->managed_bytes);
	json_add_host_bytes(out, device);
	json_count(out, "peak_live_bytes",
		   pool->counters.total.peak_live_bytes);
	json_count(out, "peak_held_bytes", pool->peak_held_bytes);
	json_decimal(out, "peak_fragmentation_percent",
		     pool->at_peak_fragmentation.fragmentation_percent, 2);
	json_count(out, "allocations", pool->counters.total.allocations);
	json_count(out, "frees", pool->counters.frees);
	json_count(out, "pool_hits", pool->counters.hits);
	json_count(out, "refusals", device->last_refusal.ordinal);
	json_count(out, "defrag_passes", pool->counters.passes);
	json_decimal(out, "free_wait_seconds",
		     (double)pool->counters.free_wait_us / 1e6, 6);
	json_count(out, "page_moves", pool->paging.moves);
	json_count(out, "moved_bytes", pool->paging.moved_bytes);
	json_count(out, "paging_waits", pool->paging.waits);
	json_flag(out, "keeps_moving_pages", paging_keeps_moving(pool));
	add_usage(out, device);
	add_map(out, &pool->peak_map, "peak_map", "peak_map_bytes",
		"peak_map_segments");
	add_settings(out, &device->job);
	if (device->idle_ms != STAT_UNKNOWN) {
		json_count(out, "releasable_bytes", device->releasable_bytes);
		json_decimal(out, "idle_seconds",
			     (double)device->idle_ms / 1000, 1);
	}

	json_open_object(out, "at_peak");
	add_sample(out, &pool->at_peak_held);
	buffer_add(out, "}");
	json_open_object(out, "at_peak_fragmentation");
	add_sample(out, &pool->at_peak_fragmentation);
	buffer_add(out, "}");
	if (device->last_refusal.ordinal > 0 &&
	    !device->is_refusal_only_counted) {
		json_open_object(out, "last_refusal");
		add_refusal(out, &device->last_refusal);
		buffer_add(out, "}");
	}
	add_frameworks(out, device->frameworks);
	lines_add_json(out, &device->lines);
}

static void
add_devices(struct buffer *out, struct snapshot_source *devices,
	    struct device_snapshot *device, bool is_sample)
{
	json_open_list(out, "devices");
	while (devices->next(devices, device)) {
		if (is_sample)
			lines_fit_sample(&device->lines,
					 &device->last_refusal.lines,
					 devices->device_count);
		json_open_item(out);
		add_device(out, device);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
}

static void
json_start(struct buffer *out, const struct identity *identity)
{
	open_record(out, identity, "start");
	json_string(out, "version", VRAMPOOL_VERSION);
	json_string(out, "program", identity->program);
	json_string(out, "command", identity->command);
	json_string(out, "job", identity->job);
	json_string(out, "growth_mode", options_growth_name(&settings));
	json_string(out, "backing", backing_names[settings.backing]);
	json_string(out, "vmm_page", options_page_name(&settings));
	json_string(out, "free", free_mode_names[settings.free_mode]);
	json_string(out, "framework", options_framework_name(&settings));
	json_add_sleep_settings(out);
	close_record(out);
}

static void
json_message(struct buffer *out, const struct identity *identity,
	     enum message_level level, const char *text)
{
	open_record(out, identity, "message");
	json_string(out, "level", level_names[level]);
	json_string(out, "text", text);
	close_record(out);
}

static void
json_sample(struct buffer *out, const struct identity *identity,
	    struct snapshot_source *devices)
{
	open_record(out, identity, "sample");
	json_add_sleep_totals(out);
	struct device_snapshot device;
	add_devices(out, devices, &device, true);
	close_record(out);
}

static void
json_summary(struct buffer *out, const struct identity *identity,
	     struct snapshot_source *devices, struct device_snapshot *device)
{
	open_record(out, identity, "summary");
	json_string(out, "program", identity->program);
	if (identity->ending_signal)
		json_count(out, "signal", (uint64_t)identity->ending_signal);
	json_add_sleep_totals(out);
	add_devices(out, devices, device, false);
	close_record(out);
}

static void
json_defrag(struct buffer *out, const struct identity *identity,
	    const struct device_snapshot *before,
	    const struct device_snapshot *after, const char *trigger)
{
	open_record(out, identity, "defrag");
	json_string(out, "trigger", trigger);
	json_open_object(out, "before");
	add_device(out, before);
	buffer_add(out, "}");
	json_open_object(out, "after");
	add_device(out, after);
	buffer_add(out, "}");
	close_record(out);
}

static void
json_oom(struct buffer *out, const struct identity *identity,
	 const struct refusal *refusal)
{
	open_record(out, identity, "oom");
	add_refusal(out, refusal);
	close_record(out);
}

static void
json_sleep(struct buffer *out, const struct identity *identity,
	   const struct sleep_report *report)
{
	open_record(out, identity, "sleep");
	json_add_sleep(out, report);
	json_add_sleep_totals(out);
	close_record(out);
}

static void
json_wake(struct buffer *out, const struct identity *identity,
	  const struct wake_report *report)
{
	open_record(out, identity, "wake");
	json_add_wake(out, report);
	json_add_sleep_totals(out);
	close_record(out);
}

const struct format json_format = {json_start,   json_message, json_sample,
				   json_summary, json_defrag,  json_oom,
				   json_sleep,   json_wake};
