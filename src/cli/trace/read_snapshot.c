/*
 * PyTorch keeps only its latest events, but the snapshot also lists each block
 * as it was at the end. Undoing the events from there, last first, leaves the
 * blocks that were live before the first of them.
 */
#include "cli/trace/read_snapshot.h"

#include <stdlib.h>

#include "base/units.h"
#include "cli/trace/pickle.h"
#include "cli/util/cli.h"

struct block {
	struct hash_link link; /* First. Its key is the address. */
	uint64_t size_bytes;
	uint64_t stream;
};

struct device {
	struct hash live; /* Of owned blocks. */
	uint64_t reserved_bytes;
	const struct pickle_value *events; /* A list, or NULL. */
	uint32_t next;
};

struct reader {
	struct pickle pickle;
	struct device devices[TRACE_MAX_DEVICES];
	uint32_t device_count; /* Of those with a list of events. */
	uint64_t peak_reserved_bytes;
	uint64_t visits;
	struct trace_builder builder;
	struct trace_error *error;
};

enum action {
	ACTION_OTHER,
	ACTION_ALLOC,
	ACTION_FREE,
	ACTION_RESERVE,
	ACTION_RELEASE,
};

struct event {
	enum action action;
	uint64_t address;
	uint64_t size_bytes;
	uint64_t stream;
};

static uint64_t
number_or(const struct reader *reader, const struct pickle_value *dictionary,
	  const char *key, uint64_t fallback)
{
	const struct pickle_value *value =
		pickle_member(&reader->pickle, dictionary, key, PICKLE_INTEGER);
	return value ? value->integer : fallback;
}

/* A small file can name one long list many times over. */
static bool
visit(struct reader *reader, const struct pickle_value *list)
{
	reader->visits += list->length;
	return reader->visits <= reader->pickle.size_bytes ||
	       trace_fail(
		       reader->error, 0,
		       "this snapshot repeats its own lists, which PyTorch never does");
}

static void
forget_block(struct device *device, uint64_t address)
{
	struct hash_link *link = hash_find(&device->live, address);
	if (link)
		hash_remove(&device->live, link);
	free(link);
}

static void
note_block(struct device *device, uint64_t address, uint64_t size_bytes,
	   uint64_t stream)
{
	struct block *block = cli_zeroed(1, sizeof(*block));
	block->size_bytes = size_bytes;
	block->stream = stream;
	forget_block(device, address);
	hash_insert(&device->live, &block->link, address);
}

static bool
read_segment(struct reader *reader, const struct pickle_value *segment)
{
	const struct pickle *pickle = &reader->pickle;
	const struct pickle_value *blocks =
		pickle_member(pickle, segment, "blocks", PICKLE_LIST);
	uint64_t ordinal = number_or(reader, segment, "device", 0);
	uint64_t address = number_or(reader, segment, "address", 0);
	uint64_t stream = number_or(reader, segment, "stream", 0);

	if (!blocks || !address || ordinal >= TRACE_MAX_DEVICES)
		return trace_fail(
			reader->error, 0,
			"a segment lacks its blocks or its address, or its device is over %d",
			TRACE_MAX_DEVICES - 1);
	if (!visit(reader, blocks))
		return false;

	struct device *device = &reader->devices[ordinal];
	for (uint32_t i = 0; i < blocks->length; i++) {
		const struct pickle_value *block =
			pickle_item(pickle, blocks, i);
		uint64_t size_bytes = number_or(reader, block, "size", 0);
		if (!pickle_is_text(pickle_member(pickle, block, "state",
						  PICKLE_STRING),
				    "inactive"))
			note_block(device, address,
				   number_or(reader, block, "requested_size",
					     size_bytes),
				   stream);
		address += size_bytes;
		device->reserved_bytes += size_bytes;
	}
	return true;
}

/* A block is in use until its free completes, so the request is no event. */
static enum action
action_named(const struct pickle_value *name)
{
	static const struct {
		const char *name;
		enum action action;
	} actions[] = {
		{"alloc", ACTION_ALLOC},
		{"free_completed", ACTION_FREE},
		{"free", ACTION_FREE},
		{"segment_alloc", ACTION_RESERVE},
		{"segment_map", ACTION_RESERVE},
		{"segment_free", ACTION_RELEASE},
		{"segment_unmap", ACTION_RELEASE},
	};
	for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++) {
		if (pickle_is_text(name, actions[i].name))
			return actions[i].action;
	}
	return ACTION_OTHER;
}

static bool
read_event(struct reader *reader, const struct device *device, uint32_t index,
	   struct event *event)
{
	const struct pickle *pickle = &reader->pickle;
	const struct pickle_value *entry =
		pickle_item(pickle, device->events, index);
	const struct pickle_value *name =
		pickle_member(pickle, entry, "action", PICKLE_STRING);

	*event = (struct event){
		.action = action_named(name),
		.address = number_or(reader, entry, "addr", UINT64_MAX),
		.size_bytes = number_or(reader, entry, "size", UINT64_MAX),
		.stream = number_or(reader, entry, "stream", 0),
	};
	if (name &&
	    (event->action == ACTION_OTHER ||
	     (event->address != UINT64_MAX && event->size_bytes <= INT64_MAX)))
		return true;
	return trace_fail(
		reader->error, index + 1,
		"this event lacks its action, its address or its size");
}

static bool
undo_events(struct reader *reader, struct device *device)
{
	uint32_t index = device->events ? device->events->length : 0;

	for (;;) {
		reader->peak_reserved_bytes = max_u64(
			reader->peak_reserved_bytes, device->reserved_bytes);
		struct event event;
		if (index == 0)
			return true;
		if (!read_event(reader, device, --index, &event))
			return false;
		if (event.action == ACTION_ALLOC)
			forget_block(device, event.address);
		else if (event.action == ACTION_FREE)
			note_block(device, event.address, event.size_bytes,
				   event.stream);
		else if (event.action == ACTION_RESERVE)
			device->reserved_bytes = sub_saturating(
				device->reserved_bytes, event.size_bytes);
		else if (event.action == ACTION_RELEASE)
			device->reserved_bytes += event.size_bytes;
	}
}

static bool
add_record(struct reader *reader, const struct device *device, uint64_t line,
	   const struct event *event)
{
	uint64_t ordinal = (uint64_t)(device - reader->devices);
	struct trace_record record = {
		.op = event->action == ACTION_ALLOC ? TRACE_ALLOC : TRACE_FREE,
		.line = line,
		.id = event->address ^ ordinal << 58,
		.size_bytes = event->size_bytes,
		.device = ordinal,
		.stream = event->stream,
	};
	return trace_builder_add(&reader->builder, &record, reader->error);
}

struct event_list {
	struct event *events;
	size_t count;
};

static void
collect_block(struct hash_link *link, void *argument)
{
	const struct block *block = (const struct block *)link;
	struct event_list *list = argument;
	list->events[list->count++] = (struct event){
		ACTION_ALLOC, link->key, block->size_bytes, block->stream};
}

static int
by_address(const void *left, const void *right)
{
	const struct event *a = left, *b = right;
	return (a->address > b->address) - (a->address < b->address);
}

static bool
add_first_blocks(struct reader *reader, struct device *device)
{
	struct event_list list = {
		cli_zeroed(device->live.count, sizeof(struct event)), 0};
	bool is_added = true;

	hash_for_each(&device->live, collect_block, &list);
	qsort(list.events, list.count, sizeof(struct event), by_address);
	for (size_t i = 0; i < list.count && is_added; i++)
		is_added = add_record(reader, device, 0, &list.events[i]);
	free(list.events);
	return is_added;
}

/* The device whose next event is the earliest, or NULL. */
static struct device *
next_device(struct reader *reader)
{
	struct device *earliest = NULL;
	uint64_t earliest_us = 0;

	for (uint32_t i = 0; i < reader->device_count; i++) {
		struct device *device = &reader->devices[i];
		if (device->next == device->events->length)
			continue;
		uint64_t time_us =
			number_or(reader,
				  pickle_item(&reader->pickle, device->events,
					      device->next),
				  "time_us", 0);
		if (!earliest || time_us < earliest_us) {
			earliest = device;
			earliest_us = time_us;
		}
	}
	return earliest;
}

static bool
add_events(struct reader *reader)
{
	for (struct device *device; (device = next_device(reader));) {
		struct event event;
		if (!read_event(reader, device, device->next++, &event) ||
		    ((event.action == ACTION_ALLOC ||
		      event.action == ACTION_FREE) &&
		     !add_record(reader, device, device->next, &event)))
			return false;
	}
	return true;
}

static bool
find_events(struct reader *reader, const struct pickle_value *lists)
{
	for (uint32_t i = 0; lists && i < lists->length; i++) {
		const struct pickle_value *list =
			pickle_item(&reader->pickle, lists, i);
		if (i == TRACE_MAX_DEVICES || list->kind != PICKLE_LIST)
			return trace_fail(
				reader->error, 0,
				"'device_traces' must be at most %d lists",
				TRACE_MAX_DEVICES);
		if (!visit(reader, list))
			return false;
		reader->devices[reader->device_count++].events = list;
	}
	/* Its last state alone would pass for a job that needs very little. */
	return reader->visits > 0 ||
	       trace_fail(
		       reader->error, 0,
		       "this snapshot has no events; call torch.cuda.memory._record_memory_history() before the work");
}

static bool
convert(struct reader *reader)
{
	const struct pickle *pickle = &reader->pickle;
	const struct pickle_value *segments =
		pickle_member(pickle, pickle->root, "segments", PICKLE_LIST);

	if (!segments)
		return trace_fail(
			reader->error, 0,
			"this pickle is no PyTorch memory snapshot: it has no 'segments'");
	if (!find_events(reader, pickle_member(pickle, pickle->root,
					       "device_traces", PICKLE_LIST)))
		return false;
	for (uint32_t i = 0; i < segments->length; i++) {
		if (!read_segment(reader, pickle_item(pickle, segments, i)))
			return false;
	}
	for (int i = 0; i < TRACE_MAX_DEVICES; i++) {
		if (!undo_events(reader, &reader->devices[i]) ||
		    !add_first_blocks(reader, &reader->devices[i]))
			return false;
	}
	return add_events(reader) &&
	       (reader->builder.trace.totals.events > 0 ||
		trace_fail(reader->error, 0,
			   "this snapshot has no allocations"));
}

static void
drop_block(struct hash_link *link, void *live)
{
	hash_remove(live, link);
	free(link);
}

bool
trace_read_snapshot(FILE *file, struct trace *trace,
		    uint64_t *peak_reserved_bytes, struct trace_error *error)
{
	struct reader *reader = cli_zeroed(1, sizeof(*reader));
	reader->error = error;

	bool read =
		pickle_read(file, &reader->pickle, error) && convert(reader);
	*trace = trace_builder_finish(&reader->builder);
	*peak_reserved_bytes = reader->peak_reserved_bytes;
	if (!read)
		trace_destroy(trace);
	for (int i = 0; i < TRACE_MAX_DEVICES; i++) {
		struct hash *live = &reader->devices[i].live;
		hash_for_each(live, drop_block, live);
		hash_clear(live);
	}
	pickle_destroy(&reader->pickle);
	free(reader);
	return read;
}
