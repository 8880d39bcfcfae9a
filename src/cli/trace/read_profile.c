/*
 * A memory event has a block's address and size, negative for a free, and what
 * PyTorch had live and held just after it. It has no stream.
 */
#include "cli/trace/read_profile.h"

#include <math.h>
#include <stdlib.h>

#include "base/units.h"
#include "cli/util/cli.h"

/* c10::DeviceType::CUDA */
#define TYPE_CUDA 1

struct memory_event {
	double time_us;
	uint64_t line;
	bool is_refusal;
	bool is_free;
	uint64_t device;
	uint64_t address;
	uint64_t size_bytes;
	uint64_t live_bytes;
	uint64_t held_bytes;
};

struct device {
	bool is_used;
	uint64_t held_bytes;
	uint64_t unnamed_bytes; /* Live at the start, and not freed so far. */
};

struct reader {
	struct memory_event *events; /* Owned. */
	size_t count;
	bool has_host_events;
	struct device devices[TRACE_MAX_DEVICES];
	struct trace_builder builder;
	struct trace_error *error;
};

static bool
read_integer(yyjson_val *arguments, const char *key, uint64_t *number)
{
	yyjson_val *value = yyjson_obj_get(arguments, key);
	*number = yyjson_get_uint(value);
	return yyjson_is_int(value);
}

static bool
collect_event(struct reader *reader, yyjson_val *item, uint64_t line)
{
	yyjson_val *name = yyjson_obj_get(item, "name");
	yyjson_val *arguments = yyjson_obj_get(item, "args");
	struct memory_event event = {
		.time_us = yyjson_get_num(yyjson_obj_get(item, "ts")),
		.line = line,
		.is_refusal = yyjson_equals_str(name, "[OutOfMemory]"),
	};
	uint64_t type;

	if (!event.is_refusal && !yyjson_equals_str(name, "[memory]"))
		return true;
	if (read_integer(arguments, "Device Type", &type) &&
	    type != TYPE_CUDA) {
		reader->has_host_events = true;
		return true;
	}
	if (!isfinite(event.time_us) ||
	    !read_integer(arguments, "Bytes", &event.size_bytes) ||
	    !read_integer(arguments, "Device Id", &event.device) ||
	    event.device >= TRACE_MAX_DEVICES ||
	    !(read_integer(arguments, "Addr", &event.address) ||
	      event.is_refusal))
		return trace_fail(
			reader->error, line,
			"this memory event lacks a time, or a whole number as its 'Bytes', 'Addr' or 'Device Id', or its device is over %d",
			TRACE_MAX_DEVICES - 1);
	read_integer(arguments, "Total Allocated", &event.live_bytes);
	read_integer(arguments, "Total Reserved", &event.held_bytes);
	event.is_free = event.size_bytes > INT64_MAX;
	if (event.is_free)
		event.size_bytes = -event.size_bytes;

	reader->events =
		cli_extend(reader->events, reader->count, sizeof(event));
	reader->events[reader->count++] = event;
	return true;
}

static int
by_time(const void *left, const void *right)
{
	const struct memory_event *a = left, *b = right;
	if (a->time_us != b->time_us)
		return a->time_us < b->time_us ? -1 : 1;
	return (a->line > b->line) - (a->line < b->line);
}

static void
follow_totals(struct reader *reader, const struct memory_event *event)
{
	struct device *device = &reader->devices[event->device];
	struct trace *trace = &reader->builder.trace;

	if (!device->is_used) {
		device->unnamed_bytes =
			event->is_refusal ? event->live_bytes
			: event->is_free ? event->live_bytes + event->size_bytes
					 : sub_saturating(event->live_bytes,
							  event->size_bytes);
		if (device->unnamed_bytes > 0)
			trace->gaps.earlier_held_bytes =
				max_u64(trace->gaps.earlier_held_bytes,
					event->held_bytes);
	}
	if (event->held_bytes < device->held_bytes && !event->is_refusal)
		trace_builder_empty_cache(&reader->builder, event->device,
					  TRACE_EMPTIED);
	device->is_used = true;
	device->held_bytes = event->held_bytes;
	trace->recorded_held_bytes =
		max_u64(trace->recorded_held_bytes, event->held_bytes);
}

static bool
add_event(struct reader *reader, const struct memory_event *event)
{
	struct trace_builder *builder = &reader->builder;
	struct device *device = &reader->devices[event->device];
	struct trace_record record = {
		.op = event->is_free ? TRACE_FREE : TRACE_ALLOC,
		.line = event->line,
		.id = event->address ^ event->device << 58,
		.size_bytes = event->size_bytes,
		.device = event->device,
		.tensor.is_tensor = true,
	};

	follow_totals(reader, event);
	if (event->is_refusal)
		return trace_builder_add_refusal(builder, &record,
						 reader->error);

	bool is_live = trace_builder_is_live(builder, record.id);
	/* The profiler hears only the threads that it was started for. */
	if (is_live && !event->is_free) {
		struct trace_record missed = record;
		missed.op = TRACE_FREE;
		builder->trace.gaps.lost_events++;
		if (!trace_builder_add(builder, &missed, reader->error))
			return false;
	} else if (!is_live && event->is_free) {
		if (event->size_bytes > device->unnamed_bytes) {
			builder->trace.gaps.skipped_frees++;
			return true;
		}
		device->unnamed_bytes -= event->size_bytes;
		if (!trace_builder_add_earlier(builder, &record, reader->error))
			return false;
	}
	return trace_builder_add(builder, &record, reader->error);
}

/* What stays live throughout is known only as a sum, so it is one block. */
static bool
add_unnamed_blocks(struct reader *reader)
{
	for (uint64_t i = 0; i < TRACE_MAX_DEVICES; i++) {
		struct trace_record record = {
			.id = 1 ^ i << 58,
			.size_bytes = reader->devices[i].unnamed_bytes,
			.device = i,
			.tensor.is_tensor = true,
		};
		if (record.size_bytes > 0 &&
		    !trace_builder_add_earlier(&reader->builder, &record,
					       reader->error))
			return false;
	}
	return true;
}

static bool
convert(struct reader *reader, yyjson_val *events)
{
	yyjson_arr_iter items = yyjson_arr_iter_with(events);
	uint64_t line = 0;

	for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));) {
		if (!collect_event(reader, item, ++line))
			return false;
	}
	if (reader->count == 0)
		return trace_fail(
			reader->error, 0, "%s",
			reader->has_host_events
				? "this profiler trace has memory events only of the CPU; profile work on a CUDA device, with PyTorch's native allocator"
				: "this profiler trace has no memory events; record it with torch.profiler.profile(profile_memory=True)");
	qsort(reader->events, reader->count, sizeof(*reader->events), by_time);
	for (size_t i = 0; i < reader->count; i++) {
		if (!add_event(reader, &reader->events[i]))
			return false;
	}
	return add_unnamed_blocks(reader);
}

bool
trace_read_profile(yyjson_val *events, struct trace *trace,
		   struct trace_error *error)
{
	struct reader *reader = cli_zeroed(1, sizeof(*reader));
	reader->error = error;
	reader->builder.has_addresses = true;

	bool read = convert(reader, events);
	*trace = trace_builder_finish(&reader->builder);
	trace->format = TRACE_PROFILE;
	trace->gaps.has_block_sizes = true;
	if (trace->totals.events == 0)
		trace_grant_last_refusals(trace);
	if (read && trace->totals.events == 0)
		read = trace_fail(error, 0,
				  "this profiler trace has no allocations");
	if (!read)
		trace_destroy(trace);
	free(reader->events);
	free(reader);
	return read;
}
