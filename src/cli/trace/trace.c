#include "cli/trace/trace.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "cli/util/cli.h"

/* What a number in the file stands for. */
struct entry {
	struct hash_link link; /* First, so that a link is its entry. */
	uint32_t value;
};

static struct entry *
find_entry(struct hash *hash, uint64_t key)
{
	return (struct entry *)hash_find(hash, key);
}

static struct entry *
add_entry(struct hash *hash, uint64_t key, uint32_t value)
{
	struct entry *entry = cli_zeroed(1, sizeof(*entry));
	entry->value = value;
	hash_insert(hash, &entry->link, key);
	return entry;
}

static void
drop_entry(struct hash_link *link, void *hash)
{
	hash_remove(hash, link);
	free(link);
}

static void
drop_entries(struct hash *hash)
{
	hash_for_each(hash, drop_entry, hash);
	hash_clear(hash);
}

bool
trace_fail(struct trace_error *error, uint64_t line, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	error->line = line;
	return false;
}

static void
add_to_level(uint64_t *level, uint64_t *peak, uint64_t size_bytes)
{
	*level += size_bytes;
	*peak = max_u64(*peak, *level);
}

static bool
begin_block(struct trace_builder *builder, const struct trace_record *record,
	    struct trace_event *event, struct trace_error *error)
{
	struct trace_totals *totals = &builder->trace.totals;
	struct entry *live = find_entry(&builder->live_ids, record->id);

	if (live)
		return trace_fail(
			error, record->line,
			"id %" PRIu64
			" is allocated again, but is still live from line %" PRIu64,
			record->id, builder->trace.events[live->value].line);
	if (record->device >= TRACE_MAX_DEVICES)
		return trace_fail(error, record->line,
				  "device %" PRIu64
				  " is out of range; the highest is %d",
				  record->device, TRACE_MAX_DEVICES - 1);
	if (record->size_bytes > UINT64_MAX - builder->live_bytes)
		return trace_fail(
			error, record->line,
			"the live bytes add up to more than 64 bits can hold");

	add_entry(&builder->live_ids, record->id, totals->events);
	event->block = totals->blocks++;
	event->size_bytes = record->size_bytes;
	event->device = (uint8_t)record->device;
	if (event->device >= totals->devices)
		totals->devices = event->device + 1U;
	add_to_level(&builder->live_bytes, &totals->peak_live_bytes,
		     event->size_bytes);
	add_to_level(&builder->device_live_bytes[event->device],
		     &totals->device_peak_live_bytes[event->device],
		     event->size_bytes);
	return true;
}

static bool
end_block(struct trace_builder *builder, const struct trace_record *record,
	  struct trace_event *event, struct trace_error *error)
{
	struct entry *live = find_entry(&builder->live_ids, record->id);
	if (!live)
		return trace_fail(
			error, record->line,
			"id %" PRIu64
			" is freed, but was never allocated or is already free",
			record->id);

	const struct trace_event *start = &builder->trace.events[live->value];
	drop_entry(&live->link, &builder->live_ids);
	event->block = start->block;
	event->size_bytes = start->size_bytes;
	event->device = start->device;
	builder->live_bytes -= event->size_bytes;
	builder->device_live_bytes[event->device] -= event->size_bytes;
	return true;
}

bool
trace_builder_add(struct trace_builder *builder,
		  const struct trace_record *record, struct trace_error *error)
{
	struct trace *trace = &builder->trace;
	if (trace->totals.events == UINT32_MAX)
		return trace_fail(error, record->line,
				  "a trace can have at most %" PRIu32 " events",
				  UINT32_MAX);
	if (trace->totals.events == builder->capacity) {
		builder->capacity = builder->capacity * 2 + 1024;
		trace->events = cli_resize(trace->events, builder->capacity,
					   sizeof(*trace->events));
	}

	struct trace_event event = {
		.op = record->op,
		.line = record->line,
		.id = record->id,
		.on_default_stream = record->stream == 0,
	};
	if (!(record->op == TRACE_ALLOC
		      ? begin_block(builder, record, &event, error)
		      : end_block(builder, record, &event, error)))
		return false;

	struct hash *streams = &builder->streams[event.device];
	const struct entry *stream = find_entry(streams, record->stream);
	if (!stream)
		stream = add_entry(streams, record->stream,
				   trace->totals.streams++);
	event.stream = stream->value;
	trace->events[trace->totals.events++] = event;
	return true;
}

bool
trace_builder_is_live(struct trace_builder *builder, uint64_t id)
{
	return find_entry(&builder->live_ids, id);
}

struct trace
trace_builder_finish(struct trace_builder *builder)
{
	drop_entries(&builder->live_ids);
	for (int device = 0; device < TRACE_MAX_DEVICES; device++)
		drop_entries(&builder->streams[device]);
	return builder->trace;
}

uint64_t
trace_card_peak_bytes(const struct trace_totals *totals)
{
	uint64_t peak_bytes = 0;
	for (uint32_t device = 0; device < totals->devices; device++)
		peak_bytes = max_u64(peak_bytes,
				     totals->device_peak_live_bytes[device]);
	return peak_bytes;
}

void
trace_destroy(struct trace *trace)
{
	free(trace->events);
	*trace = (struct trace){0};
}
