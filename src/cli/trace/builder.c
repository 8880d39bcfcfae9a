/* builder.c: the trace_builder of trace.h. */
#include "cli/trace/trace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

static bool
fail_on_id(const struct trace_builder *builder,
	   const struct trace_record *record, const char *problem,
	   struct trace_error *error)
{
	return trace_fail(error, record->line,
			  builder->has_addresses ? "address %#" PRIx64 " %s"
						 : "id %" PRIu64 " %s",
			  record->id, problem);
}

static bool
check_request(const struct trace_builder *builder,
	      const struct trace_record *record, struct trace_error *error)
{
	if (record->device >= TRACE_MAX_DEVICES)
		return trace_fail(error, record->line,
				  "device %" PRIu64
				  " is out of range; the highest is %d",
				  record->device, TRACE_MAX_DEVICES - 1);
	if (record->size_bytes > UINT64_MAX - builder->live_bytes)
		return trace_fail(
			error, record->line,
			"the live bytes add up to more than 64 bits can hold");
	return true;
}

static void
set_stream(struct trace_builder *builder, struct trace_event *event,
	   uint64_t key)
{
	struct hash *streams = &builder->streams[event->device];
	const struct entry *stream = find_entry(streams, key);
	if (!stream)
		stream = add_entry(streams, key,
				   builder->trace.totals.streams++);
	event->stream = stream->value;
	event->on_default_stream = key == 0;
}

static struct trace_event
request_of(struct trace_builder *builder, const struct trace_record *record)
{
	struct trace_event event = {
		.op = TRACE_ALLOC,
		.line = record->line,
		.id = record->id,
		.size_bytes = record->size_bytes,
		.device = (uint8_t)record->device,
		.tensor = record->tensor,
	};
	set_stream(builder, &event, record->stream);
	return event;
}

static void
count_refusal(struct trace_refusals *all, const struct trace_refusal *refusal)
{
	all->count++;
	if (refusal->needed_bytes < all->needed_bytes)
		return;
	all->needed_bytes = refusal->needed_bytes;
	all->device = refusal->request.device;
	all->size_bytes = refusal->request.size_bytes;
}

/* The job has asked for more, so it survived the device's latest refusal. */
static void
note_request(struct trace *trace, uint64_t device)
{
	struct trace_refusal *refusal = &trace->refusals[device];
	if (refusal->is_pending)
		count_refusal(&trace->gaps.caught, refusal);
	refusal->is_pending = false;
}

static bool
begin_block(struct trace_builder *builder, const struct trace_record *record,
	    struct trace_event *event, struct trace_error *error)
{
	struct trace_totals *totals = &builder->trace.totals;
	struct entry *live = find_entry(&builder->live_ids, record->id);

	if (live) {
		char problem[96];
		snprintf(
			problem, sizeof(problem),
			"is allocated again, but is still live from line %" PRIu64,
			builder->trace.events[live->value].line);
		return fail_on_id(builder, record, problem, error);
	}
	if (!check_request(builder, record, error))
		return false;

	add_entry(&builder->live_ids, record->id, totals->events);
	if (builder->remembers_ids &&
	    !trace_builder_has_seen(builder, record->id))
		add_entry(&builder->seen_ids, record->id, 0);
	*event = request_of(builder, record);
	event->block = totals->blocks++;
	builder->live_bytes += event->size_bytes;
	builder->device_live_bytes[event->device] += event->size_bytes;
	return true;
}

static bool
end_block(struct trace_builder *builder, const struct trace_record *record,
	  struct trace_event *event, struct trace_error *error)
{
	struct entry *live = find_entry(&builder->live_ids, record->id);
	if (!live)
		return fail_on_id(
			builder, record,
			"is freed, but was never allocated or is already free",
			error);

	*event = builder->trace.events[live->value];
	hash_remove(&builder->live_ids, &live->link);
	free(live);
	event->op = TRACE_FREE;
	event->line = record->line;
	event->emptying = TRACE_NOT_EMPTIED;
	/* A tensor goes back to the cache of the stream that it came from. */
	if (!event->tensor.is_tensor)
		set_stream(builder, event, record->stream);
	builder->live_bytes -= event->size_bytes;
	builder->device_live_bytes[event->device] -= event->size_bytes;
	return true;
}

/* Returns the new event, or NULL. */
static struct trace_event *
append(struct trace_builder *builder, const struct trace_record *record,
       struct trace_error *error)
{
	struct trace *trace = &builder->trace;
	/* The last refusals may be added later. */
	if (trace->totals.events == UINT32_MAX - TRACE_MAX_DEVICES) {
		trace_fail(error, record->line,
			   "a trace can have at most %" PRIu32 " events",
			   trace->totals.events);
		return NULL;
	}
	if (trace->totals.events == builder->capacity) {
		builder->capacity = builder->capacity * 2 + 1024;
		trace->events = cli_resize(trace->events, builder->capacity,
					   sizeof(*trace->events));
	}

	struct trace_event *event = &trace->events[trace->totals.events];
	if (!(record->op == TRACE_ALLOC
		      ? begin_block(builder, record, event, error)
		      : end_block(builder, record, event, error)))
		return NULL;
	trace->totals.events++;
	return event;
}

bool
trace_builder_add(struct trace_builder *builder,
		  const struct trace_record *record, struct trace_error *error)
{
	struct trace_event *event = append(builder, record, error);
	if (!event)
		return false;
	if (event->op == TRACE_ALLOC)
		note_request(&builder->trace, event->device);
	event->emptying = builder->emptyings[event->device];
	builder->emptyings[event->device] = TRACE_NOT_EMPTIED;
	return true;
}

bool
trace_builder_add_earlier(struct trace_builder *builder,
			  const struct trace_record *record,
			  struct trace_error *error)
{
	struct trace_record start = *record;
	start.op = TRACE_ALLOC;
	if (!append(builder, &start, error))
		return false;
	builder->earlier = cli_extend(builder->earlier, builder->earlier_count,
				      sizeof(*builder->earlier));
	builder->earlier[builder->earlier_count++] =
		builder->trace.totals.events - 1;

	/* It was also live at the refusals so far. */
	struct trace_refusals *caught = &builder->trace.gaps.caught;
	builder->trace.refusals[record->device].needed_bytes +=
		record->size_bytes;
	if (caught->count > 0 && caught->device == record->device)
		caught->needed_bytes += record->size_bytes;
	return true;
}

bool
trace_builder_add_refusal(struct trace_builder *builder,
			  const struct trace_record *record,
			  struct trace_error *error)
{
	struct trace *trace = &builder->trace;
	struct trace_record request = *record;
	/* A size may be absurd, and the live bytes must still add up. */
	request.size_bytes = min_u64(record->size_bytes, INT64_MAX);
	if (!check_request(builder, &request, error))
		return false;

	note_request(trace, record->device);
	trace->refusals[record->device] = (struct trace_refusal){
		.is_pending = true,
		.position = trace->totals.events - builder->earlier_count,
		.needed_bytes = builder->device_live_bytes[record->device] +
				request.size_bytes,
		.request = request_of(builder, &request),
	};
	return true;
}

void
trace_builder_empty_cache(struct trace_builder *builder, uint64_t device,
			  enum trace_emptying emptying)
{
	if (device < TRACE_MAX_DEVICES && emptying > builder->emptyings[device])
		builder->emptyings[device] = emptying;
}

bool
trace_builder_is_live(struct trace_builder *builder, uint64_t id)
{
	return find_entry(&builder->live_ids, id);
}

bool
trace_builder_has_seen(struct trace_builder *builder, uint64_t id)
{
	return find_entry(&builder->seen_ids, id);
}

static uint64_t
add_saturating(uint64_t a, uint64_t b)
{
	return a + min_u64(b, UINT64_MAX - a);
}

static void
move_level(uint64_t *level, uint64_t *peak, const struct trace_event *event)
{
	*level = event->op == TRACE_ALLOC
			 ? add_saturating(*level, event->size_bytes)
			 : sub_saturating(*level, event->size_bytes);
	*peak = max_u64(*peak, *level);
}

static void
count_totals(struct trace *trace)
{
	struct trace_totals *totals = &trace->totals;
	uint64_t live_bytes = 0;
	uint64_t device_live_bytes[TRACE_MAX_DEVICES] = {0};

	totals->tensors = 0;
	for (uint32_t i = 0; i < totals->events; i++) {
		const struct trace_event *event = &trace->events[i];
		move_level(&live_bytes, &totals->peak_live_bytes, event);
		move_level(&device_live_bytes[event->device],
			   &totals->device_peak_live_bytes[event->device],
			   event);
		if (event->device >= totals->devices)
			totals->devices = event->device + 1U;
		totals->tensors +=
			event->op == TRACE_ALLOC && event->tensor.is_tensor;
		totals->has_private_pools |= event->tensor.pool != 0;
	}
}

static void
move_earlier_blocks(struct trace_builder *builder)
{
	struct trace *trace = &builder->trace;
	struct trace_event *events =
		cli_zeroed(trace->totals.events, sizeof(*events));
	uint64_t live_bytes[TRACE_MAX_DEVICES] = {0};
	uint32_t moved = 0;

	for (uint32_t i = 0; i < trace->totals.events; i++) {
		const struct trace_event *event = &trace->events[i];
		if (moved == builder->earlier_count ||
		    builder->earlier[moved] != i) {
			events[builder->earlier_count + i - moved] = *event;
			continue;
		}
		events[moved++] = *event;
		move_level(&live_bytes[event->device],
			   &trace->gaps.earlier_live_bytes, event);
	}
	free(trace->events);
	trace->events = events;
}

struct trace
trace_builder_finish(struct trace_builder *builder)
{
	struct trace *trace = &builder->trace;

	if (builder->earlier_count > 0)
		move_earlier_blocks(builder);
	count_totals(trace);
	for (int device = 0; device < TRACE_MAX_DEVICES; device++) {
		struct trace_refusal *refusal = &trace->refusals[device];
		refusal->position += builder->earlier_count;
		if (refusal->is_pending)
			count_refusal(&trace->gaps.last, refusal);
		hash_free_members(&builder->streams[device]);
	}
	hash_free_members(&builder->live_ids);
	hash_free_members(&builder->seen_ids);
	free(builder->earlier);
	return *trace;
}

void
trace_grant_last_refusals(struct trace *trace)
{
	struct trace_totals *totals = &trace->totals;

	for (int device = 0; device < TRACE_MAX_DEVICES; device++) {
		struct trace_refusal *refusal = &trace->refusals[device];
		if (!refusal->is_pending)
			continue;
		trace->events = cli_resize(trace->events, totals->events + 1,
					   sizeof(*trace->events));
		struct trace_event *place = &trace->events[refusal->position];
		memmove(place + 1, place,
			(totals->events++ - refusal->position) *
				sizeof(*place));
		*place = refusal->request;
		place->block = totals->blocks++;
		refusal->is_pending = false;
		for (int i = device + 1; i < TRACE_MAX_DEVICES; i++)
			trace->refusals[i].position +=
				trace->refusals[i].position >=
				refusal->position;
	}
	count_totals(trace);
}
