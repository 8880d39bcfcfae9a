#include "cli/logs/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <yyjson.h>

#include "base/units.h"
#include "cli/util/text.h"

/* More than any card or clock gives, and safe to add up and to format. */
#define MAX_COUNT (UINT64_C(1) << 56)
#define MAX_SECONDS 1e10

/*
 * An object being read. A missing or null member reads as 0 or as empty, and
 * one of the wrong type sets `is_damaged`.
 */
struct object {
	yyjson_obj_iter members; /* Fast when they are asked for in order. */
	bool *is_damaged;
};

static struct object
open_object(yyjson_val *value, bool *is_damaged)
{
	struct object object = {.is_damaged = is_damaged};
	*is_damaged |= !yyjson_obj_iter_init(value, &object.members) && value;
	return object;
}

static yyjson_val *
member(struct object *object, const char *key)
{
	/* yyjson would do arithmetic on a missing object's null pointer. */
	if (!object->members.obj)
		return NULL;
	yyjson_val *value = yyjson_obj_iter_get(&object->members, key);
	return yyjson_is_null(value) ? NULL : value;
}

static struct object
member_object(struct object *object, const char *key)
{
	return open_object(member(object, key), object->is_damaged);
}

static yyjson_arr_iter
member_list(struct object *object, const char *key)
{
	yyjson_val *value = member(object, key);
	yyjson_arr_iter items = {0};
	*object->is_damaged |= !yyjson_arr_iter_init(value, &items) && value;
	return items;
}

/* Steps to a list's next object, unless `count` has reached `limit`. */
static bool
next_item(yyjson_arr_iter *items, int count, int limit, struct object *item)
{
	yyjson_val *value = count < limit ? yyjson_arr_iter_next(items) : NULL;
	*item = open_object(value, item->is_damaged);
	return value != NULL;
}

static double
number(struct object *object, const char *key, double most)
{
	yyjson_val *value = member(object, key);
	double result = yyjson_get_num(value);
	if (!value || (yyjson_is_num(value) && result >= 0 && result <= most))
		return result;
	*object->is_damaged = true;
	return 0;
}

static uint64_t
count(struct object *object, const char *key)
{
	return (uint64_t)number(object, key, (double)MAX_COUNT);
}

/* A request that was refused may be of any size. */
static uint64_t
requested(struct object *object, const char *key)
{
	yyjson_val *value = yyjson_obj_get(object->members.obj, key);
	return yyjson_is_uint(value) ? yyjson_get_uint(value)
				     : count(object, key);
}

static void
string(struct object *object, const char *key, char *out, size_t capacity)
{
	yyjson_val *value = member(object, key);
	const char *text = yyjson_get_str(value);
	*object->is_damaged |= value && !text;
	text_clean(out, capacity, text ? text : "");
}

#define STRING(object, key, array) string(object, key, array, sizeof(array))

static struct sample
read_sample(struct object *object)
{
	struct sample sample;
	sample.live_bytes = count(object, "live_bytes");
	sample.held_bytes = count(object, "held_bytes");
	sample.pool_free_bytes = count(object, "pool_free_bytes");
	sample.largest_free_bytes = count(object, "largest_free_bytes");
	sample.stranded_bytes = count(object, "stranded_bytes");
	sample.fragmentation_percent =
		number(object, "fragmentation_percent", 100);
	return sample;
}

static void
read_refusal(struct object *object, struct refusal *refusal)
{
	refusal->device = count(object, "device");
	refusal->requested_bytes = requested(object, "requested_bytes");
	STRING(object, "cause", refusal->cause);
	refusal->total_bytes = count(object, "total_bytes");
	refusal->cap_bytes = count(object, "cap_bytes");
	refusal->other_bytes = count(object, "other_bytes");
	refusal->sample = read_sample(object);
	refusal->ordinal = count(object, "refusals");
	STRING(object, "advice", refusal->advice);
	refusal->is_recovered = yyjson_is_true(member(object, "recovered"));

	yyjson_arr_iter items = member_list(object, "frameworks");
	struct object item = *object;
	refusal->cache_stranded_bytes = 0;
	for (int i = 0; next_item(&items, i, STATS_MAX_FRAMEWORKS, &item); i++)
		refusal->cache_stranded_bytes += count(&item, "stranded_bytes");
}

static int
by_peak(const void *left, const void *right)
{
	const struct usage *a = left, *b = right;
	if (a->peak_live_bytes != b->peak_live_bytes)
		return a->peak_live_bytes > b->peak_live_bytes ? -1 : 1;
	return strcmp(a->name, b->name);
}

/* Two names may be the same once they are cleaned, or cut short. */
static void
tell_apart(struct usage *usages, int last)
{
	char *name = usages[last].name;
	char whole[sizeof(usages->name)];
	memcpy(whole, name, sizeof(whole));
	for (int i = 0, number = 1; i < last; i++) {
		if (strcmp(usages[i].name, name) != 0)
			continue;
		text_clean(name, sizeof(whole) - sizeof(" (999)"), whole);
		size_t length = strlen(name);
		snprintf(name + length, sizeof(whole) - length, " (%d)",
			 ++number);
		i = -1;
	}
}

static int
read_usages(struct object *device, const char *key, const char *name_key,
	    struct usage *usages, int limit)
{
	yyjson_arr_iter items = member_list(device, key);
	struct object item = *device;
	int found = 0;

	while (next_item(&items, found, limit, &item)) {
		struct usage *usage = &usages[found++];
		STRING(&item, name_key, usage->name);
		tell_apart(usages, found - 1);
		usage->live_bytes = count(&item, "live_bytes");
		usage->peak_live_bytes = count(&item, "peak_live_bytes");
		usage->live_blocks = count(&item, "live_blocks");
		usage->allocations = count(&item, "allocations");
	}
	qsort(usages, (size_t)found, sizeof(*usages), by_peak);
	return found;
}

static void
read_sizes(struct object *device, struct device_stats *stats)
{
	yyjson_arr_iter items = member_list(device, "sizes");
	struct object item = *device;
	int found = 0;

	for (; next_item(&items, found, STATS_MAX_SIZES, &item); found++) {
		stats->sizes[found].up_to_bytes = count(&item, "up_to_bytes");
		stats->sizes[found].allocations = count(&item, "allocations");
	}
	stats->size_count = found;
}

static void
read_framework(struct object *object, struct framework_stats *out)
{
	STRING(object, "name", out->name);
	STRING(object, "allocator", out->allocator);
	out->has_cache = !yyjson_is_false(member(object, "has_cache"));
	out->is_paged = yyjson_is_true(member(object, "paged"));
	out->has_live = member(object, "live_bytes");
	out->has_held = member(object, "peak_held_bytes");
	out->has_stranded = member(object, "stranded_bytes") ||
			    member(object, "peak_stranded_bytes");

	struct object inner = member_object(object, "at_peak");
	out->has_index = member(&inner, "fragmentation_percent");
	struct sample now = read_sample(object);
	struct sample at_peak = read_sample(&inner);
	out->live_bytes = now.live_bytes;
	out->held_bytes = now.held_bytes;
	out->stranded_bytes = now.stranded_bytes;
	out->fragmentation_percent = now.fragmentation_percent;
	out->peak_live_bytes = count(object, "peak_live_bytes");
	out->peak_held_bytes = count(object, "peak_held_bytes");
	out->peak_stranded_bytes = max_u64(
		now.stranded_bytes, count(object, "peak_stranded_bytes"));
	out->peak_fragmentation_percent = at_peak.fragmentation_percent;
}

static void
read_frameworks(struct object *device, struct device_stats *stats)
{
	yyjson_arr_iter items = member_list(device, "frameworks");
	struct object item = *device;
	int found = 0;

	while (next_item(&items, found, STATS_MAX_FRAMEWORKS, &item))
		read_framework(&item, &stats->frameworks[found++]);
	stats->framework_count = found;
}

static void
read_device(struct object *object, struct device_stats *stats)
{
	/* A peak of 0 must never stand for a peak that is not there. */
	*object->is_damaged |= !member(object, "device") ||
			       !member(object, "peak_live_bytes") ||
			       !member(object, "peak_held_bytes");
	stats->device = count(object, "device");
	STRING(object, "uuid", stats->uuid);
	STRING(object, "backing", stats->backing);
	stats->total_bytes = count(object, "total_bytes");
	stats->cap_bytes = count(object, "cap_bytes");
	stats->floor_bytes = count(object, "floor_bytes");
	stats->now = read_sample(object);
	stats->peak_live_bytes = count(object, "peak_live_bytes");
	stats->peak_held_bytes = count(object, "peak_held_bytes");
	stats->peak_fragmentation_percent =
		number(object, "peak_fragmentation_percent", 100);
	stats->allocations = count(object, "allocations");
	stats->frees = count(object, "frees");
	stats->pool_hits = count(object, "pool_hits");
	stats->refusals = count(object, "refusals");
	stats->defrag_passes = count(object, "defrag_passes");
	stats->free_wait_seconds =
		number(object, "free_wait_seconds", MAX_SECONDS);
	stats->holder_count = read_usages(object, "holders", "library",
					  stats->holders, STATS_MAX_HOLDERS);
	stats->route_count = read_usages(object, "routes", "route",
					 stats->routes, STATS_MAX_ROUTES);
	read_sizes(object, stats);
	STRING(object, "peak_map", stats->peak_map);
	stats->peak_map_bytes = count(object, "peak_map_bytes");

	struct object inner = member_object(object, "at_peak");
	stats->at_peak = read_sample(&inner);
	inner = member_object(object, "at_peak_fragmentation");
	stats->at_peak_fragmentation = read_sample(&inner);
	inner = member_object(object, "last_refusal");
	read_refusal(&inner, &stats->last_refusal);
	read_frameworks(object, stats);
}

static void
read_devices(struct object *root, struct record *record)
{
	yyjson_arr_iter items = member_list(root, "devices");
	struct object item = *root;

	*root->is_damaged |=
		yyjson_arr_size(member(root, "devices")) > RECORD_MAX_DEVICES;
	while (next_item(&items, record->device_count, RECORD_MAX_DEVICES,
			 &item))
		read_device(&item, &record->devices[record->device_count++]);
}

/* RFC 3339. */
static bool
parse_time(const char *text, int64_t *unix_ms)
{
	struct tm parts = {0};
	const char *rest = strptime(text, "%Y-%m-%d", &parts);
	int64_t milliseconds = 0;

	if (rest && *rest && strchr("Tt ", *rest))
		rest = strptime(rest + 1, "%H:%M:%S", &parts);
	if (!rest)
		return false;
	if (*rest == '.') {
		for (int place = 100; *++rest >= '0' && *rest <= '9';
		     place /= 10)
			milliseconds += (*rest - '0') * place;
	}
	struct tm zone = {0};
	rest = strptime(rest, "%z", &zone);
	*unix_ms = (timegm(&parts) - zone.tm_gmtoff) * 1000 + milliseconds;
	return rest && !*rest;
}

static void
read_origin(struct object *root, struct record *record)
{
	struct origin *origin = &record->origin;
	char time[64];
	int64_t unix_ms = 0;

	STRING(root, "time", time);
	*root->is_damaged |= !parse_time(time, &unix_ms);
	origin->pid = count(root, "pid");
	STRING(root, "host", origin->host);
	origin->rank = member(root, "rank") ? (int64_t)count(root, "rank") : -1;
	record->elapsed_seconds = number(root, "elapsed_seconds", MAX_SECONDS);
	origin->started_unix_ms =
		unix_ms - (int64_t)(record->elapsed_seconds * 1000 + 0.5);
	STRING(root, "program", origin->program);
	STRING(root, "command", origin->command);
	STRING(root, "job", origin->job);
	STRING(root, "growth_mode", origin->growth_mode);
}

static enum record_type
type_named(const char *name)
{
	static const char *const names[] = {
		[RECORD_START] = "start",     [RECORD_SAMPLE] = "sample",
		[RECORD_DEFRAG] = "defrag",   [RECORD_OOM] = "oom",
		[RECORD_SUMMARY] = "summary",
	};
	for (int type = RECORD_START; type <= RECORD_SUMMARY; type++) {
		if (strcmp(name, names[type]) == 0)
			return type;
	}
	return RECORD_OTHER;
}

static enum record_status
read_record(yyjson_val *value, struct record *record)
{
	bool is_damaged = false;
	struct object root = open_object(value, &is_damaged);

	record->schema = count(&root, "schema");
	const char *type = yyjson_get_str(member(&root, "type"));
	if (record->schema == 0 || !type || !member(&root, "pid"))
		return RECORD_FOREIGN;
	if (record->schema > RECORD_SCHEMA)
		return RECORD_NEWER;

	record->type = type_named(type);
	record->device_count = 0;
	read_origin(&root, record);
	if (record->type == RECORD_SAMPLE || record->type == RECORD_SUMMARY)
		read_devices(&root, record);
	if (record->type == RECORD_OOM)
		read_refusal(&root, &record->refusal);
	if (record->type == RECORD_DEFRAG) {
		struct object side = member_object(&root, "before");
		read_device(&side, &record->devices[record->device_count++]);
		side = member_object(&root, "after");
		read_device(&side, &record->devices[record->device_count++]);
	}
	return is_damaged ? RECORD_DAMAGED : RECORD_READ;
}

/*
 * Where the value's brackets close, or 0 if it is too deep. The parser would
 * build the whole nest first, and would copy all the text that follows it.
 */
static size_t
measure(const char *text, size_t length)
{
	bool is_quoted = false;
	int depth = 0;

	for (size_t i = 0; i < length; i++) {
		char c = text[i];
		if (c == '"')
			is_quoted = !is_quoted;
		else if (is_quoted)
			i += c == '\\';
		else if ((c == '{' || c == '[') && ++depth > RECORD_MAX_DEPTH)
			return 0;
		else if ((c == '}' || c == ']') && --depth <= 0)
			return i + 1;
	}
	return length;
}

enum record_status
record_parse(struct record *record, const char *text, size_t length,
	     size_t *used_bytes)
{
	*used_bytes = 0;
	if (length == 0)
		return RECORD_DAMAGED;
	length = measure(text, length);
	if (length == 0)
		return RECORD_TOO_DEEP;

	/* Text is cleaned as it is copied, so a stray byte costs no record. */
	yyjson_doc *document = yyjson_read(
		text, length,
		YYJSON_READ_STOP_WHEN_DONE | YYJSON_READ_ALLOW_INVALID_UNICODE);
	if (!document)
		return RECORD_DAMAGED;

	*used_bytes = yyjson_doc_get_read_size(document);
	enum record_status status =
		read_record(yyjson_doc_get_root(document), record);
	yyjson_doc_free(document);
	return status;
}
