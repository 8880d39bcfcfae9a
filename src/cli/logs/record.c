#include "cli/logs/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/parse.h"
#include "base/units.h"
#include "cli/logs/object.h"

static struct sample
read_sample(struct object *object)
{
	struct sample sample;
	sample.live_bytes = object_count(object, "live_bytes");
	sample.held_bytes = object_count(object, "held_bytes");
	sample.pool_free_bytes = object_count(object, "pool_free_bytes");
	sample.largest_free_bytes = object_count(object, "largest_free_bytes");
	sample.stranded_bytes = object_count(object, "stranded_bytes");
	sample.fragmentation_percent =
		object_number(object, "fragmentation_percent", 100);
	return sample;
}

static void
read_map(struct object *object, const char *key, const char *size_key,
	 const char *segments_key, struct memory_map *map)
{
	OBJECT_STRING(object, key, map->cells);
	map->size_bytes = object_count(object, size_key);
	memset(map->starts_segment, 0, sizeof(map->starts_segment));
	yyjson_arr_iter items = object_list(object, segments_key);
	for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
		if (yyjson_is_uint(item) &&
		    yyjson_get_uint(item) < STATS_MAX_MAP_CELLS)
			map->starts_segment[yyjson_get_uint(item)] = true;
}

static void
read_frame(struct object *object, struct python_frame *frame)
{
	OBJECT_STRING(object, "line", frame->line);
	OBJECT_STRING(object, "function", frame->function);
	frame->live_bytes = object_count(object, "live_bytes");
}

static void
read_line_list(struct object *object, const char *key, struct line_list *list)
{
	yyjson_arr_iter items = object_list(object, key);
	struct object item = *object, inner = *object;

	for (list->count = 0;
	     object_next(&items, list->count, LINES_MAX_LISTED, &item);) {
		struct python_line *line = &list->lines[list->count++];
		read_frame(&item, &line->frame);
		OBJECT_STRING(&item, "path", line->path);
		line->tensors = object_count(&item, "tensors");
		line->growth = (struct growth){
			object_count(&item, "from_bytes"),
			object_count(&item, "to_bytes"),
			object_number(&item, "seconds", MAX_SECONDS)};
		yyjson_arr_iter inside = object_list(&item, "inside");
		for (line->inside_count = 0;
		     object_next(&inside, line->inside_count, LINES_MAX_INSIDE,
				 &inner);)
			read_frame(&inner, &line->inside[line->inside_count++]);
	}
}

/* Returns `lines`, or NULL if the record has none. */
static const struct python_lines *
read_lines(struct object *owner, struct python_lines *lines)
{
	struct object object = object_inner(owner, "python_lines");
	if (!object.members.obj)
		return NULL;
	read_line_list(&object, "at_peak", &lines->at_peak);
	read_line_list(&object, "now", &lines->now);
	read_line_list(&object, "growing", &lines->growing);
	struct object asker = object_inner(&object, "asked_by");
	OBJECT_STRING(&asker, "line", lines->asked_by);
	return lines;
}

static void
read_refusal(struct object *object, struct refusal *refusal,
	     struct python_lines *lines)
{
	refusal->device = object_count(object, "device");
	refusal->requested_bytes = object_any_count(object, "requested_bytes");
	OBJECT_STRING(object, "cause", refusal->cause);
	refusal->total_bytes = object_count(object, "total_bytes");
	refusal->cap_bytes = object_count(object, "cap_bytes");
	refusal->other_bytes = object_count(object, "other_bytes");
	refusal->spilled_bytes = object_count(object, "spilled_bytes");
	refusal->sample = read_sample(object);
	refusal->ordinal = object_count(object, "refusals");
	OBJECT_STRING(object, "advice", refusal->advice);
	OBJECT_STRING(object, "cure", refusal->cure);
	refusal->is_recovered =
		yyjson_is_true(object_member(object, "recovered"));

	yyjson_arr_iter items = object_list(object, "frameworks");
	struct object item = *object;
	refusal->tensor_bytes = refusal->cached_bytes = 0;
	refusal->cache_stranded_bytes = 0;
	for (int i = 0; object_next(&items, i, STATS_MAX_FRAMEWORKS, &item);
	     i++) {
		struct sample inside = read_sample(&item);
		refusal->tensor_bytes += inside.live_bytes;
		refusal->cache_stranded_bytes += inside.stranded_bytes;
		if (object_member(&item, "live_bytes"))
			refusal->cached_bytes += sub_saturating(
				inside.held_bytes, inside.live_bytes);
	}
	refusal->lines = read_lines(object, lines);
	read_map(object, "map", "map_bytes", "map_segments", &refusal->map);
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
	yyjson_arr_iter items = object_list(device, key);
	struct object item = *device;
	int found = 0;

	while (object_next(&items, found, limit, &item)) {
		struct usage *usage = &usages[found++];
		OBJECT_STRING(&item, name_key, usage->name);
		tell_apart(usages, found - 1);
		usage->live_bytes = object_count(&item, "live_bytes");
		usage->peak_live_bytes = object_count(&item, "peak_live_bytes");
		usage->live_blocks = object_count(&item, "live_blocks");
		usage->allocations = object_count(&item, "allocations");
	}
	qsort(usages, (size_t)found, sizeof(*usages), by_peak);
	return found;
}

static void
read_sizes(struct object *device, struct device_stats *stats)
{
	yyjson_arr_iter items = object_list(device, "sizes");
	struct object item = *device;
	int found = 0;

	for (; object_next(&items, found, STATS_MAX_SIZES, &item); found++) {
		stats->sizes[found].up_to_bytes =
			object_count(&item, "up_to_bytes");
		stats->sizes[found].allocations =
			object_count(&item, "allocations");
	}
	stats->size_count = found;
}

static void
read_framework(struct object *object, struct framework_stats *out)
{
	OBJECT_STRING(object, "name", out->name);
	OBJECT_STRING(object, "allocator", out->allocator);
	out->has_cache = !yyjson_is_false(object_member(object, "has_cache"));
	out->is_paged = yyjson_is_true(object_member(object, "paged"));
	out->has_live = object_member(object, "live_bytes");
	out->has_held = object_member(object, "peak_held_bytes");
	out->has_stranded = object_member(object, "stranded_bytes") ||
			    object_member(object, "peak_stranded_bytes");

	struct object inner = object_inner(object, "at_peak");
	out->has_index = object_member(&inner, "fragmentation_percent");
	struct sample now = read_sample(object);
	struct sample at_peak = read_sample(&inner);
	out->live_bytes = now.live_bytes;
	out->held_bytes = now.held_bytes;
	out->stranded_bytes = now.stranded_bytes;
	out->fragmentation_percent = now.fragmentation_percent;
	out->peak_live_bytes = object_count(object, "peak_live_bytes");
	out->peak_held_bytes = object_count(object, "peak_held_bytes");
	out->peak_stranded_bytes =
		max_u64(now.stranded_bytes,
			object_count(object, "peak_stranded_bytes"));
	out->peak_fragmentation_percent = at_peak.fragmentation_percent;
}

static void
read_frameworks(struct object *device, struct device_stats *stats)
{
	yyjson_arr_iter items = object_list(device, "frameworks");
	struct object item = *device;
	int found = 0;

	while (object_next(&items, found, STATS_MAX_FRAMEWORKS, &item))
		read_framework(&item, &stats->frameworks[found++]);
	stats->framework_count = found;
}

/* A word of a later release counts as the default. */
static int
read_setting(struct object *settings, const char *name,
	     const char *const *words, int value)
{
	const char *text = yyjson_get_str(object_member(settings, name));
	if (text)
		parse_word(text, words, &value);
	return value;
}

static struct advice_job
read_job(struct object *device, const char *backing)
{
	struct object settings = object_inner(device, "settings");
	return (struct advice_job){
		.growth_mode = read_setting(&settings, "GROWTH_MODE",
					    growth_mode_names, GROWTH_UNSET),
		.framework_mode =
			read_setting(&settings, "POOL_FRAMEWORK",
				     framework_mode_names, MODE_UNSET),
		.backing = read_setting(&settings, "POOL_BACKING",
					backing_names, BACKING_AUTO),
		.free_mode = read_setting(&settings, "POOL_FREE",
					  free_mode_names, FREE_SYNC),
		.can_map = !yyjson_is_false(object_member(device, "can_map")),
		.maps_plain = strcmp(backing, "vmm") == 0,
		.page_bytes = object_count(device, "vmm_page_bytes"),
	};
}

/* Adds the record's next device. */
static void
read_device(struct object *object, struct record *record)
{
	struct python_lines *lines = record->lines[record->device_count];
	struct device_stats *stats = &record->devices[record->device_count++];

	/* A peak of 0 must never stand for a peak that is not there. */
	*object->is_damaged |= !object_member(object, "device") ||
			       !object_member(object, "peak_live_bytes") ||
			       !object_member(object, "peak_held_bytes");
	stats->device = object_count(object, "device");
	OBJECT_STRING(object, "uuid", stats->uuid);
	OBJECT_STRING(object, "backing", stats->backing);
	stats->total_bytes = object_count(object, "total_bytes");
	stats->cap_bytes = object_count(object, "cap_bytes");
	stats->floor_bytes = object_count(object, "floor_bytes");
	stats->now = read_sample(object);
	stats->sleeping_bytes = object_count(object, "sleeping_bytes");
	stats->spilled_bytes = object_count(object, "spilled_bytes");
	stats->peak_spilled_bytes =
		max_u64(stats->spilled_bytes,
			object_count(object, "peak_spilled_bytes"));
	stats->peak_with_spill_bytes =
		object_count(object, "peak_with_spill_bytes");
	stats->peak_live_bytes = object_count(object, "peak_live_bytes");
	stats->peak_held_bytes = object_count(object, "peak_held_bytes");
	stats->peak_fragmentation_percent =
		object_number(object, "peak_fragmentation_percent", 100);
	stats->allocations = object_count(object, "allocations");
	stats->frees = object_count(object, "frees");
	stats->pool_hits = object_count(object, "pool_hits");
	stats->refusals = object_count(object, "refusals");
	stats->defrag_passes = object_count(object, "defrag_passes");
	stats->free_wait_seconds =
		object_number(object, "free_wait_seconds", MAX_SECONDS);
	stats->holder_count = read_usages(object, "holders", "library",
					  stats->holders, STATS_MAX_HOLDERS);
	stats->route_count = read_usages(object, "routes", "route",
					 stats->routes, STATS_MAX_ROUTES);
	read_sizes(object, stats);
	read_map(object, "peak_map", "peak_map_bytes", "peak_map_segments",
		 &stats->peak_map);
	stats->job = read_job(object, stats->backing);
	stats->keeps_moving_pages =
		yyjson_is_true(object_member(object, "keeps_moving_pages"));
	stats->has_activity = object_member(object, "idle_seconds");
	stats->releasable_bytes = object_count(object, "releasable_bytes");
	stats->idle_seconds =
		object_number(object, "idle_seconds", MAX_SECONDS);

	struct object inner = object_inner(object, "at_peak");
	stats->at_peak = read_sample(&inner);
	inner = object_inner(object, "at_peak_fragmentation");
	stats->at_peak_fragmentation = read_sample(&inner);
	inner = object_inner(object, "last_refusal");
	read_refusal(&inner, &stats->last_refusal, &lines[1]);
	read_frameworks(object, stats);
	stats->lines = read_lines(object, &lines[0]);
}

static void
read_devices(struct object *root, struct record *record)
{
	yyjson_arr_iter items = object_list(root, "devices");
	struct object item = *root;

	*root->is_damaged |= yyjson_arr_size(object_member(root, "devices")) >
			     RECORD_MAX_DEVICES;
	while (object_next(&items, record->device_count, RECORD_MAX_DEVICES,
			   &item))
		read_device(&item, record);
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

	OBJECT_STRING(root, "time", time);
	*root->is_damaged |= !parse_time(time, &unix_ms);
	origin->pid = object_count(root, "pid");
	OBJECT_STRING(root, "host", origin->host);
	origin->rank = object_member(root, "rank")
			       ? (int64_t)object_count(root, "rank")
			       : -1;
	record->elapsed_seconds =
		object_number(root, "elapsed_seconds", MAX_SECONDS);
	origin->started_unix_ms =
		unix_ms - (int64_t)(record->elapsed_seconds * 1000 + 0.5);
	OBJECT_STRING(root, "program", origin->program);
	OBJECT_STRING(root, "command", origin->command);
	OBJECT_STRING(root, "job", origin->job);
	OBJECT_STRING(root, "growth_mode", origin->growth_mode);
	OBJECT_STRING(root, "sleep_mode", origin->sleep_mode);
	OBJECT_STRING(root, "priority", origin->priority);
}

static enum record_type
type_named(const char *name)
{
	static const char *const names[] = {
		[RECORD_START] = "start",     [RECORD_SAMPLE] = "sample",
		[RECORD_DEFRAG] = "defrag",   [RECORD_OOM] = "oom",
		[RECORD_SLEEP] = "sleep",     [RECORD_WAKE] = "wake",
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
	struct object root = object_open(value, &is_damaged);

	record->schema = object_count(&root, "schema");
	const char *type = yyjson_get_str(object_member(&root, "type"));
	if (record->schema == 0 || !type || !object_member(&root, "pid"))
		return RECORD_FOREIGN;
	if (record->schema > RECORD_SCHEMA)
		return RECORD_NEWER;

	record->type = type_named(type);
	record->device_count = 0;
	read_origin(&root, record);
	record->signal = record->type == RECORD_SUMMARY
				 ? object_count(&root, "signal")
				 : 0;
	bool is_move =
		record->type == RECORD_SLEEP || record->type == RECORD_WAKE;
	bool has_devices =
		record->type == RECORD_SAMPLE || record->type == RECORD_SUMMARY;
	record->moved_bytes = is_move ? object_count(&root, "moved_bytes") : 0;
	record->sleep.can_sleep = false;
	if (is_move || has_devices) {
		struct object sleep = object_inner(&root, "sleep");
		sleep_stats_read(&sleep, &record->sleep);
	}
	if (has_devices)
		read_devices(&root, record);
	if (record->type == RECORD_OOM)
		read_refusal(&root, &record->refusal, &record->lines[0][1]);
	if (record->type == RECORD_DEFRAG) {
		struct object side = object_inner(&root, "before");
		read_device(&side, record);
		side = object_inner(&root, "after");
		read_device(&side, record);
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
