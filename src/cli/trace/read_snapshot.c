#include "cli/trace/read_snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/trace/snapshot.h"
#include "cli/util/cli.h"

#define HISTORY_HINT                                                           \
	"call torch.cuda.memory._record_memory_history() before the work"

/* A call of empty_cache() is among the first frames, after any of C++. */
#define SEARCHED_FRAMES 64

/* How far a device's events have been read. */
struct cursor {
	uint32_t next;
	uint64_t held_bytes;
	uint64_t requested_address; /* Of a free, in the event before; or 0. */
	/* The first of the segment frees that came just before, if any did. */
	const struct pickle_value *release;
	uint64_t held_before_release_bytes;
};

struct reader {
	struct snapshot snapshot;
	struct cursor cursors[TRACE_MAX_DEVICES];
	struct trace_builder builder;
};

static struct trace_record
record_of(int device, const struct snapshot_range *block)
{
	return (struct trace_record){
		.id = block->address ^ (uint64_t)device << 58,
		.size_bytes = block->size_bytes,
		.device = (uint64_t)device,
		.stream = block->stream,
		.tensor = {.is_tensor = true, .pool = block->pool},
	};
}

static uint32_t
place_units(uint64_t size_bytes)
{
	return (uint32_t)min_u64(size_bytes / TRACE_PLACE_UNIT_BYTES,
				 UINT32_MAX);
}

/* The earlier blocks keep their places, and so the gaps between them. */
static bool
add_first_blocks(struct reader *reader, int ordinal)
{
	struct snapshot_device *device = &reader->snapshot.devices[ordinal];
	const struct snapshot_range *latest = NULL;
	size_t count;
	struct snapshot_range *blocks = snapshot_list_blocks(device, &count);
	bool is_added = true;

	for (size_t i = 0; i < count && is_added; i++) {
		struct trace_record record = record_of(ordinal, &blocks[i]);
		const struct snapshot_range *segment =
			snapshot_find_segment(device, blocks[i].address);
		if (segment && !reader->snapshot.is_expandable) {
			record.tensor.is_placed = true;
			record.tensor.offset = place_units(blocks[i].address -
							   segment->address);
			if (segment != latest)
				record.tensor.segment_size =
					place_units(segment->size_bytes);
			latest = segment;
		}
		is_added = trace_builder_add_earlier(&reader->builder, &record,
						     reader->snapshot.error);
	}
	free(blocks);
	return is_added;
}

/* A graph keeps the free segments of its pool. Each is an empty block. */
static bool
add_kept_segments(struct reader *reader, int ordinal)
{
	struct snapshot_device *device = &reader->snapshot.devices[ordinal];
	size_t block_count, count, next = 0;
	struct snapshot_range *blocks =
		snapshot_list_blocks(device, &block_count);
	struct snapshot_range *segments =
		snapshot_list_segments(device, &count);
	bool is_added = true;

	for (size_t i = 0; i < count && is_added; i++) {
		const struct snapshot_range *segment = &segments[i];
		while (next < block_count &&
		       blocks[next].address < segment->address)
			next++;
		if (!segment->pool || reader->snapshot.is_expandable ||
		    (next < block_count &&
		     blocks[next].address - segment->address <
			     segment->size_bytes))
			continue;
		struct trace_record record = record_of(ordinal, segment);
		record.id++; /* No block has an odd address. */
		record.size_bytes = 0;
		record.tensor.segment_size = place_units(segment->size_bytes);
		is_added = trace_builder_add_earlier(&reader->builder, &record,
						     reader->snapshot.error);
	}
	free(segments);
	free(blocks);
	return is_added;
}

/* Whether the event has a stack, and no call of empty_cache() is on it. */
static bool
has_other_caller(const struct pickle *pickle, const struct pickle_value *entry)
{
	const struct pickle_value *frames =
		pickle_member(pickle, entry, "frames", PICKLE_LIST);
	uint32_t count = frames ? frames->length : 0;

	for (uint32_t i = 0; i < count && i < SEARCHED_FRAMES; i++) {
		if (pickle_is_text(pickle_member(pickle,
						 pickle_item(pickle, frames, i),
						 "name", PICKLE_STRING),
				   "empty_cache"))
			return false;
	}
	return count > 0;
}

/*
 * Segments go when the job empties the cache, which it would do on any card, or
 * when PyTorch flushes because the next one does not fit this card.
 */
static bool
ends_flush(const struct reader *reader, int ordinal,
	   const struct snapshot_event *event)
{
	const struct cursor *cursor = &reader->cursors[ordinal];
	bool grows = event->action == SNAPSHOT_SEGMENT_ALLOC ||
		     event->action == SNAPSHOT_MAP;

	return event->action == SNAPSHOT_REFUSAL ||
	       (grows &&
		cursor->held_before_release_bytes + event->size_bytes >
			reader->snapshot.devices[ordinal].peak_held_bytes &&
		has_other_caller(reader->snapshot.pickle, cursor->release));
}

static void
follow_segments(struct reader *reader, int ordinal,
		const struct snapshot_event *event, uint16_t pool)
{
	struct cursor *cursor = &reader->cursors[ordinal];

	if (event->action == SNAPSHOT_SEGMENT_FREE ||
	    event->action == SNAPSHOT_UNMAP) {
		if (!cursor->release) {
			cursor->release = event->entry;
			cursor->held_before_release_bytes = cursor->held_bytes;
		}
		if (pool)
			trace_builder_empty_cache(&reader->builder,
						  (uint64_t)ordinal,
						  TRACE_POOLS_EMPTIED);
		cursor->held_bytes =
			sub_saturating(cursor->held_bytes, event->size_bytes);
		return;
	}
	if (cursor->release && !ends_flush(reader, ordinal, event))
		trace_builder_empty_cache(&reader->builder, (uint64_t)ordinal,
					  TRACE_EMPTIED);
	cursor->release = NULL;
	if (event->action == SNAPSHOT_SEGMENT_ALLOC ||
	    event->action == SNAPSHOT_MAP)
		cursor->held_bytes += event->size_bytes;
}

static bool
add_event(struct reader *reader, int ordinal)
{
	struct snapshot *snapshot = &reader->snapshot;
	const struct snapshot_device *device = &snapshot->devices[ordinal];
	struct cursor *cursor = &reader->cursors[ordinal];
	struct trace_builder *builder = &reader->builder;
	uint16_t pool = device->pools[cursor->next];
	struct snapshot_event event;

	if (!snapshot_read_event(snapshot, device, cursor->next++, &event))
		return false;
	follow_segments(reader, ordinal, &event, pool);
	builder->trace.gaps.delayed_frees +=
		cursor->requested_address &&
		(event.action != SNAPSHOT_FREE ||
		 event.address != cursor->requested_address);
	cursor->requested_address =
		event.action == SNAPSHOT_FREE_REQUESTED ? event.address : 0;

	struct trace_record record = record_of(
		ordinal,
		&(struct snapshot_range){event.address, event.size_bytes,
					 event.stream, pool});
	record.line = cursor->next;
	record.op = event.action == SNAPSHOT_FREE ? TRACE_FREE : TRACE_ALLOC;
	if (event.action == SNAPSHOT_REFUSAL)
		return trace_builder_add_refusal(builder, &record,
						 snapshot->error);
	/* A block is in use until its free completes. */
	return (event.action != SNAPSHOT_ALLOC &&
		event.action != SNAPSHOT_FREE) ||
	       trace_builder_add(builder, &record, snapshot->error);
}

/* The device whose next event is the earliest, or -1. */
static int
next_device(const struct reader *reader)
{
	const struct snapshot *snapshot = &reader->snapshot;
	int earliest = -1;
	uint64_t earliest_us = 0;

	for (int i = 0; i < TRACE_MAX_DEVICES && snapshot->devices[i].events;
	     i++) {
		const struct pickle_value *events = snapshot->devices[i].events;
		if (reader->cursors[i].next == events->length)
			continue;
		uint64_t time_us =
			pickle_integer(snapshot->pickle,
				       pickle_item(snapshot->pickle, events,
						   reader->cursors[i].next),
				       "time_us", 0);
		if (earliest < 0 || time_us < earliest_us) {
			earliest = i;
			earliest_us = time_us;
		}
	}
	return earliest;
}

static bool
mentions(const struct pickle_value *text, const char *word)
{
	return text && memmem(text->text, text->length, word, strlen(word));
}

static void
read_settings(const struct snapshot *snapshot, struct trace *trace)
{
	const struct pickle *pickle = snapshot->pickle;
	struct trace_allocator *allocator = &trace->totals.allocator;
	const struct pickle_value *settings = pickle_member(
		pickle, pickle->root, "allocator_settings", PICKLE_DICTIONARY);

	allocator->is_expandable = snapshot->is_expandable;
	if (!settings)
		return;
	uint64_t limit = pickle_integer(pickle, settings, "max_split_size", 0);
	allocator->max_split_bytes = limit < INT64_MAX ? limit : 0;

	const struct pickle_value *divisions =
		pickle_member(pickle, settings, "roundup_power2_divisions",
			      PICKLE_DICTIONARY);
	size_t count =
		sizeof(allocator->divisions) / sizeof(*allocator->divisions);
	for (size_t i = 0; divisions && i < count; i++) {
		char mib[16];
		snprintf(mib, sizeof(mib), "%u", 1U << i);
		allocator->divisions[i] =
			(uint16_t)pickle_integer(pickle, divisions, mib, 0);
	}

	const struct pickle_value *text = pickle_member(
		pickle, settings, "PYTORCH_CUDA_ALLOC_CONF", PICKLE_STRING);
	trace->gaps.has_unknown_settings =
		mentions(text, "garbage_collection") ||
		mentions(text, "max_non_split") ||
		mentions(text, "large_segment") || mentions(text, "fraction");
}

static bool
convert(struct reader *reader)
{
	struct snapshot *snapshot = &reader->snapshot;
	struct trace *trace = &reader->builder.trace;

	if (!snapshot_rewind(snapshot))
		return false;
	for (int i = 0; i < TRACE_MAX_DEVICES; i++) {
		const struct snapshot_device *device = &snapshot->devices[i];
		reader->cursors[i].held_bytes = device->held_bytes;
		trace->gaps.earlier_held_bytes = max_u64(
			trace->gaps.earlier_held_bytes, device->held_bytes);
		trace->recorded_held_bytes = max_u64(trace->recorded_held_bytes,
						     device->peak_held_bytes);
		if (!add_first_blocks(reader, i) ||
		    !add_kept_segments(reader, i))
			return false;
	}
	read_settings(snapshot, trace);

	/* Its last state alone would pass for a job that needs very little. */
	if (next_device(reader) < 0 && trace->recorded_held_bytes > 0)
		return trace_fail(
			snapshot->error, 0,
			"this snapshot has no events, so it shows only its last moment, when %s were live and PyTorch held %s; " HISTORY_HINT,
			units_bytes(reader->builder.live_bytes).text,
			units_bytes(trace->recorded_held_bytes).text);
	for (int device; (device = next_device(reader)) >= 0;) {
		if (!add_event(reader, device))
			return false;
	}
	return true;
}

bool
trace_read_snapshot(const struct pickle *pickle, struct trace *trace,
		    struct trace_error *error)
{
	struct reader *reader = cli_zeroed(1, sizeof(*reader));
	reader->snapshot.pickle = pickle;
	reader->snapshot.error = error;
	reader->builder.has_addresses = true;

	bool read = convert(reader);
	*trace = trace_builder_finish(&reader->builder);
	trace->format = TRACE_SNAPSHOT;
	if (trace->totals.events == 0)
		trace_grant_last_refusals(trace);
	if (read && trace->totals.events == 0)
		read = trace_fail(
			error, 0,
			"this snapshot has no allocations; " HISTORY_HINT
			", and dump it afterwards");
	if (!read)
		trace_destroy(trace);
	snapshot_destroy(&reader->snapshot);
	free(reader);
	return read;
}
