/* The JSON log: one record a line. Fields are only ever added. */
#include <inttypes.h>
#include <time.h>

#include "base/clock.h"
#include "base/units.h"
#include "base/utf8.h"
#include "log/format.h"

#define JSON_SCHEMA 1

static void
add_key(struct buffer *out, const char *key)
{
	bool is_first = out->text[out->length - 1] == '{';
	buffer_add(out, "%s\"%s\":", is_first ? "" : ",", key);
}

static void
add_count(struct buffer *out, const char *key, uint64_t value)
{
	add_key(out, key);
	buffer_add(out, "%" PRIu64, value);
}

static void
add_decimal(struct buffer *out, const char *key, double value, int places)
{
	add_key(out, key);
	buffer_add(out, "%s", units_decimal(value, places).text);
}

static void
add_flag(struct buffer *out, const char *key, bool value)
{
	add_key(out, key);
	buffer_add(out, "%s", value ? "true" : "false");
}

static void
add_string(struct buffer *out, const char *key, const char *text)
{
	add_key(out, key);
	buffer_add(out, "\"");
	for (const unsigned char *c = (const unsigned char *)text; *c;) {
		int length = utf8_length(c);
		if (length == 0)
			buffer_add(out, "\\ufffd");
		else if (*c == '"' || *c == '\\')
			buffer_add(out, "\\%c", *c);
		else if (*c < ' ' || *c == 0x7f)
			buffer_add(out, "\\u%04x", *c);
		else
			buffer_add(out, "%.*s", length, (const char *)c);
		c += length ? length : 1;
	}
	buffer_add(out, "\"");
}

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
	add_key(out, "time");
	buffer_add(out, "\"%04d-%02d-%02ldT%02ld:%02ld:%02ld.%03ldZ\"", year,
		   month + 1, days + 1, seconds / 3600, seconds / 60 % 60,
		   seconds % 60, now.tv_nsec / 1000000);
}

static void
open_object(struct buffer *out, const char *key)
{
	add_key(out, key);
	buffer_add(out, "{");
}

static void
open_record(struct buffer *out, const struct identity *identity,
	    const char *type)
{
	buffer_add(out, "{");
	add_count(out, "schema", JSON_SCHEMA);
	add_string(out, "type", type);
	add_time(out);
	add_count(out, "pid", (uint64_t)identity->pid);
	add_string(out, "host", identity->host);
	if (identity->rank < 0)
		buffer_add(out, ",\"rank\":null");
	else
		add_count(out, "rank", (uint64_t)identity->rank);
	add_decimal(out, "elapsed_seconds",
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
	add_count(out, "live_bytes", sample->live_bytes);
	add_count(out, "held_bytes", sample->held_bytes);
	add_count(out, "pool_free_bytes", sample->free_bytes);
	add_count(out, "largest_free_bytes", sample->largest_free_bytes);
	add_count(out, "stranded_bytes", sample->stranded_bytes);
	add_decimal(out, "fragmentation_percent", sample->fragmentation_percent,
		    2);
}

static void
open_list(struct buffer *out, const char *key)
{
	add_key(out, key);
	buffer_add(out, "[");
}

static void
open_item(struct buffer *out)
{
	buffer_add(out, out->text[out->length - 1] == '[' ? "{" : ",{");
}

static void
add_stat(struct buffer *out, const char *key, uint64_t value)
{
	if (value != STAT_UNKNOWN) {
		add_count(out, key, value);
		return;
	}
	add_key(out, key);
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
		add_decimal(out, "fragmentation_percent", index, 2);
}

static void
add_framework(struct buffer *out, const struct framework_stats *stats)
{
	open_item(out);
	add_string(out, "name", stats->name);
	add_string(out, "allocator",
		   stats->allocator ? stats->allocator : "unseen");
	add_flag(out, "has_cache", !stats->is_uncached);
	add_flag(out, "paged", stats->is_paged);
	add_framework_sample(out, &stats->now);
	add_count(out, "absent_bytes", stats->absent_bytes);
	add_stat(out, "peak_live_bytes", stats->peak_live_bytes);
	add_stat(out, "peak_held_bytes", stats->peak_held_bytes);
	add_stat(out, "peak_stranded_bytes", stats->peak_stranded_bytes);
	add_count(out, "reclaims", stats->reclaims);
	add_count(out, "reclaimed_bytes", stats->reclaimed_bytes);
	open_object(out, "at_peak");
	add_framework_sample(out, &stats->at_peak);
	buffer_add(out, "}}");
}

static void
add_frameworks(struct buffer *out, const struct framework_stats *frameworks)
{
	open_list(out, "frameworks");
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		if (frameworks[i].name)
			add_framework(out, &frameworks[i]);
	buffer_add(out, "]");
}

static void
add_refusal(struct buffer *out, const struct refusal *refusal)
{
	add_count(out, "device", (uint64_t)refusal->device);
	add_count(out, "requested_bytes", refusal->requested_bytes);
	add_string(out, "cause", refusal_cause_name(refusal->cause));
	add_count(out, "total_bytes", refusal->total_bytes);
	add_count(out, "cap_bytes", refusal->cap_bytes);
	add_count(out, "card_free_bytes", refusal->card_free_bytes);
	add_count(out, "other_bytes", refusal->other_bytes);
	add_count(out, "group_other_bytes", refusal->group_other_bytes);
	add_sample(out, &refusal->pool);
	add_count(out, "refusals", refusal->ordinal);
	add_string(out, "advice", refusal_advice(refusal));
	add_flag(out, "recovered", refusal->is_recovered);
	add_string(out, "caller", holders_names[refusal->caller]);
	open_list(out, "holders");
	for (int i = 0; i < HOLDER_LIMIT; i++) {
		if (refusal->holder_bytes[i] == 0)
			continue;
		open_item(out);
		add_string(out, "library", holders_names[i]);
		add_count(out, "live_bytes", refusal->holder_bytes[i]);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
	add_frameworks(out, refusal->frameworks);
}

static void
add_counter(struct buffer *out, const char *key, const char *name,
	    const struct counter *share)
{
	if (share->allocations == 0)
		return;
	open_item(out);
	add_string(out, key, name);
	add_count(out, "live_bytes", share->live_bytes);
	add_count(out, "peak_live_bytes", share->peak_live_bytes);
	add_count(out, "live_blocks", share->live_blocks);
	add_count(out, "allocations", share->allocations);
	buffer_add(out, "}");
}

static void
add_usage(struct buffer *out, const struct device_snapshot *device)
{
	static const char *const routes[ROUTE_COUNT] = {
		"malloc", "stream_ordered", "pitched", "managed",
		"array",  "mem_create",     "graph"};
	const struct counters *counters = &device->pool.counters;
	open_list(out, "holders");
	for (int i = 0; i < HOLDER_LIMIT; i++)
		add_counter(out, "library", holders_names[i],
			    &counters->holders[i]);
	buffer_add(out, "]");
	open_list(out, "routes");
	for (int i = 0; i < ROUTE_COUNT; i++)
		add_counter(out, "route", routes[i], &counters->routes[i]);
	buffer_add(out, "]");

	open_list(out, "sizes");
	for (int i = 0; i < SIZE_BUCKETS; i++) {
		if (counters->sizes[i] == 0)
			continue;
		open_item(out);
		add_count(out, "up_to_bytes", UINT64_C(1) << i);
		add_count(out, "allocations", counters->sizes[i]);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
}

static void
add_device(struct buffer *out, const struct device_snapshot *device)
{
	const struct pool_stats *pool = &device->pool;
	add_count(out, "device", (uint64_t)device->device);
	add_string(out, "uuid", device->uuid);
	add_string(out, "backing", device->backing);
	add_string(out, "ordered_backing", device->ordered_backing);
	if (pool->vmm_page_bytes > 0)
		add_count(out, "vmm_page_bytes", pool->vmm_page_bytes);
	add_count(out, "total_bytes", device->total_bytes);
	add_count(out, "cap_bytes", device->cap_bytes);
	add_count(out, "floor_bytes", device->floor_bytes);
	add_sample(out, &pool->now);
	if (device->is_overhead_known)
		add_count(out, "overhead_bytes", device->overhead_bytes);
	else
		buffer_add(out, ",\"overhead_bytes\":null");
	if (*device->group) {
		add_string(out, "group", device->group);
		add_count(out, "group_limit_bytes", device->group_limit_bytes);
		add_count(out, "group_other_bytes", device->group_other_bytes);
	}
	add_count(out, "managed_bytes", device->managed_bytes);
	add_count(out, "peak_live_bytes", pool->counters.total.peak_live_bytes);
	add_count(out, "peak_held_bytes", pool->peak_held_bytes);
	add_decimal(out, "peak_fragmentation_percent",
		    pool->at_peak_fragmentation.fragmentation_percent, 2);
	add_count(out, "allocations", pool->counters.total.allocations);
	add_count(out, "frees", pool->counters.frees);
	add_count(out, "pool_hits", pool->counters.hits);
	add_count(out, "refusals", device->last_refusal.ordinal);
	add_count(out, "defrag_passes", pool->counters.passes);
	add_decimal(out, "free_wait_seconds",
		    (double)pool->counters.free_wait_us / 1e6, 6);
	add_count(out, "page_moves", pool->paging.moves);
	add_count(out, "moved_bytes", pool->paging.moved_bytes);
	add_count(out, "paging_waits", pool->paging.waits);
	add_flag(out, "keeps_moving_pages", paging_keeps_moving(pool));
	add_usage(out, device);
	add_string(out, "peak_map", pool->peak_map);
	add_count(out, "peak_map_bytes", pool->peak_map_bytes);

	open_object(out, "at_peak");
	add_sample(out, &pool->at_peak_held);
	buffer_add(out, "}");
	open_object(out, "at_peak_fragmentation");
	add_sample(out, &pool->at_peak_fragmentation);
	buffer_add(out, "}");
	if (device->last_refusal.ordinal > 0) {
		open_object(out, "last_refusal");
		add_refusal(out, &device->last_refusal);
		buffer_add(out, "}");
	}
	add_frameworks(out, device->frameworks);
}

static void
add_devices(struct buffer *out, struct snapshot_source *devices)
{
	open_list(out, "devices");
	struct device_snapshot device;
	while (devices->next(devices, &device)) {
		open_item(out);
		add_device(out, &device);
		buffer_add(out, "}");
	}
	buffer_add(out, "]");
}

static void
json_start(struct buffer *out, const struct identity *identity)
{
	open_record(out, identity, "start");
	add_string(out, "version", VRAMPOOL_VERSION);
	add_string(out, "program", identity->program);
	add_string(out, "command", identity->command);
	add_string(out, "job", identity->job);
	add_string(out, "growth_mode", options_growth_name(&settings));
	add_string(out, "backing", backing_names[settings.backing]);
	add_string(out, "vmm_page", options_page_name(&settings));
	add_string(out, "free", free_mode_names[settings.free_mode]);
	add_string(out, "framework", options_framework_name(&settings));
	close_record(out);
}

static void
json_message(struct buffer *out, const struct identity *identity,
	     enum message_level level, const char *text)
{
	open_record(out, identity, "message");
	add_string(out, "level", level_names[level]);
	add_string(out, "text", text);
	close_record(out);
}

static void
json_sample(struct buffer *out, const struct identity *identity,
	    struct snapshot_source *devices)
{
	open_record(out, identity, "sample");
	add_devices(out, devices);
	close_record(out);
}

static void
json_summary(struct buffer *out, const struct identity *identity,
	     struct snapshot_source *devices)
{
	open_record(out, identity, "summary");
	add_string(out, "program", identity->program);
	add_devices(out, devices);
	close_record(out);
}

static void
json_defrag(struct buffer *out, const struct identity *identity,
	    const struct device_snapshot *before,
	    const struct device_snapshot *after, const char *trigger)
{
	open_record(out, identity, "defrag");
	add_string(out, "trigger", trigger);
	open_object(out, "before");
	add_device(out, before);
	buffer_add(out, "}");
	open_object(out, "after");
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

const struct format json_format = {json_start,   json_message, json_sample,
				   json_summary, json_defrag,  json_oom};
