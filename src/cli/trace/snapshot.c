/*
 * PyTorch keeps only its latest events, but the snapshot also lists each block
 * as it was at the end. Undoing the events from there, last first, leaves the
 * blocks and segments that there were before the first of them.
 */
#include "cli/trace/snapshot.h"

#include <search.h>
#include <stdlib.h>

#include "base/units.h"
#include "cli/util/cli.h"

struct member {
	struct hash_link link; /* First. */
	struct snapshot_range range;
};

static void
add_member(struct hash *hash, uint64_t key, struct snapshot_range range)
{
	struct member *member = cli_zeroed(1, sizeof(*member));
	member->range = range;
	free(hash_take(hash, key));
	hash_insert(hash, &member->link, key);
}

/* A small file can name one long list many times over. */
static bool
visit(struct snapshot *snapshot, const struct pickle_value *list)
{
	snapshot->visits += list->length;
	return snapshot->visits <= snapshot->pickle->size_bytes ||
	       trace_fail(
		       snapshot->error, 0,
		       "this snapshot repeats its own lists, which PyTorch never does");
}

/* PyTorch names a private pool by a pair of numbers, of which one is 0. */
static uint16_t
pool_number(struct snapshot *snapshot, const struct pickle_value *dictionary,
	    const char *name, uint16_t fallback)
{
	const struct pickle_value *pair =
		pickle_member(snapshot->pickle, dictionary, name, PICKLE_LIST);
	if (!pair || pair->length != 2)
		return fallback;

	uint64_t key = 0;
	for (uint32_t i = 0; i < 2; i++) {
		const struct pickle_value *part =
			pickle_item(snapshot->pickle, pair, i);
		key = key << 32 ^
		      (part->kind == PICKLE_INTEGER ? part->integer : 0);
	}
	if (key == 0)
		return 0;
	struct hash *pools = &snapshot->pools;
	if (!hash_find(pools, key))
		add_member(pools, key,
			   (struct snapshot_range){
				   .pool = (uint16_t)min_u64(pools->count + 1,
							     TRACE_MAX_POOL)});
	return ((struct member *)hash_find(pools, key))->range.pool;
}

static bool
ends_before(const struct snapshot_range *a, const struct snapshot_range *b)
{
	return a->address < b->address &&
	       b->address - a->address >= a->size_bytes;
}

/* Ranges that overlap compare as equal. */
static int
compare_ranges(const void *left, const void *right)
{
	return ends_before(left, right) ? -1 : ends_before(right, left);
}

const struct snapshot_range *
snapshot_find_segment(const struct snapshot_device *device, uint64_t address)
{
	struct snapshot_range *const *found =
		tfind(&(struct snapshot_range){.address = address},
		      &device->segments, compare_ranges);
	return found ? *found : NULL;
}

static void
add_segment(struct snapshot_device *device, struct snapshot_range range)
{
	struct snapshot_range *segment = cli_zeroed(1, sizeof(*segment));
	*segment = range;
	struct snapshot_range **found =
		tsearch(segment, &device->segments, compare_ranges);
	if (!found)
		cli_out_of_memory();
	if (*found != segment)
		free(segment);
}

static void
remove_segment(struct snapshot_device *device, uint64_t address)
{
	void *segment = (void *)snapshot_find_segment(device, address);
	if (segment)
		tdelete(segment, &device->segments, compare_ranges);
	free(segment);
}

static bool
read_segment(struct snapshot *snapshot, const struct pickle_value *entry)
{
	const struct pickle *pickle = snapshot->pickle;
	const struct pickle_value *blocks =
		pickle_member(pickle, entry, "blocks", PICKLE_LIST);
	uint64_t ordinal = pickle_integer(pickle, entry, "device", 0);
	struct snapshot_range segment = {
		.address = pickle_integer(pickle, entry, "address", 0),
		.stream = pickle_integer(pickle, entry, "stream", 0),
		.pool = pool_number(snapshot, entry, "segment_pool_id", 0),
	};

	if (!blocks || !segment.address || ordinal >= TRACE_MAX_DEVICES)
		return trace_fail(
			snapshot->error, 0,
			"a segment lacks its blocks or its address, or its device is over %d",
			TRACE_MAX_DEVICES - 1);
	if (!visit(snapshot, blocks))
		return false;

	struct snapshot_device *device = &snapshot->devices[ordinal];
	for (uint32_t i = 0; i < blocks->length; i++) {
		const struct pickle_value *item =
			pickle_item(pickle, blocks, i);
		uint64_t size_bytes = pickle_integer(pickle, item, "size", 0);
		struct snapshot_range block = segment;
		block.address += segment.size_bytes;
		block.size_bytes = pickle_integer(pickle, item,
						  "requested_size", size_bytes);
		/* A block that awaits its free is still in use. */
		if (!pickle_is_text(
			    pickle_member(pickle, item, "state", PICKLE_STRING),
			    "inactive"))
			add_member(&device->blocks, block.address, block);
		segment.size_bytes += size_bytes;
	}
	device->held_bytes += segment.size_bytes;
	snapshot->is_expandable |=
		pickle_integer(pickle, entry, "is_expandable", 0) != 0;
	add_segment(device, segment);
	return true;
}

static enum snapshot_action
action_named(const struct pickle_value *name)
{
	static const struct {
		const char *name;
		enum snapshot_action action;
	} actions[] = {
		{"alloc", SNAPSHOT_ALLOC},
		{"free_requested", SNAPSHOT_FREE_REQUESTED},
		{"free_completed", SNAPSHOT_FREE},
		{"free", SNAPSHOT_FREE},
		{"segment_alloc", SNAPSHOT_SEGMENT_ALLOC},
		{"segment_free", SNAPSHOT_SEGMENT_FREE},
		{"segment_map", SNAPSHOT_MAP},
		{"segment_unmap", SNAPSHOT_UNMAP},
		{"oom", SNAPSHOT_REFUSAL},
	};
	for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++) {
		if (pickle_is_text(name, actions[i].name))
			return actions[i].action;
	}
	return SNAPSHOT_OTHER;
}

bool
snapshot_read_event(const struct snapshot *snapshot,
		    const struct snapshot_device *device, uint32_t index,
		    struct snapshot_event *event)
{
	const struct pickle *pickle = snapshot->pickle;
	const struct pickle_value *entry =
		pickle_item(pickle, device->events, index);
	const struct pickle_value *name =
		pickle_member(pickle, entry, "action", PICKLE_STRING);

	*event = (struct snapshot_event){
		.action = action_named(name),
		.address = pickle_integer(pickle, entry, "addr", UINT64_MAX),
		.size_bytes = pickle_integer(pickle, entry, "size", UINT64_MAX),
		.stream = pickle_integer(pickle, entry, "stream", 0),
		.entry = entry,
	};
	bool is_placed = event->address != UINT64_MAX ||
			 event->action == SNAPSHOT_REFUSAL;
	if (name && (event->action == SNAPSHOT_OTHER ||
		     (is_placed && event->size_bytes <= INT64_MAX)))
		return true;
	return trace_fail(
		snapshot->error, index + 1,
		"this event lacks its action, its address or its size");
}

/* Returns the event's pool, which only a newer PyTorch names. */
static uint16_t
undo_event(struct snapshot *snapshot, struct snapshot_device *device,
	   const struct snapshot_event *event)
{
	const struct snapshot_range *segment =
		snapshot_find_segment(device, event->address);
	struct snapshot_range range = {
		event->address, event->size_bytes, event->stream,
		pool_number(snapshot, event->entry, "pool_id",
			    segment ? segment->pool : 0)};

	switch (event->action) {
	case SNAPSHOT_ALLOC:
		free(hash_take(&device->blocks, range.address));
		break;
	case SNAPSHOT_FREE:
		add_member(&device->blocks, range.address, range);
		break;
	case SNAPSHOT_SEGMENT_ALLOC:
		remove_segment(device, range.address);
		device->held_bytes =
			sub_saturating(device->held_bytes, range.size_bytes);
		break;
	case SNAPSHOT_SEGMENT_FREE:
		add_segment(device, range);
		device->held_bytes += range.size_bytes;
		break;
	case SNAPSHOT_MAP:
		snapshot->is_expandable = true;
		device->held_bytes =
			sub_saturating(device->held_bytes, range.size_bytes);
		break;
	case SNAPSHOT_UNMAP:
		snapshot->is_expandable = true;
		device->held_bytes += range.size_bytes;
		break;
	default:
		break;
	}
	return range.pool;
}

static bool
undo_events(struct snapshot *snapshot, struct snapshot_device *device)
{
	uint32_t index = device->events ? device->events->length : 0;

	device->pools = cli_zeroed(index, sizeof(*device->pools));
	device->peak_held_bytes = device->held_bytes;
	while (index-- > 0) {
		struct snapshot_event event;
		if (!snapshot_read_event(snapshot, device, index, &event))
			return false;
		device->pools[index] = undo_event(snapshot, device, &event);
		device->peak_held_bytes =
			max_u64(device->peak_held_bytes, device->held_bytes);
	}
	return true;
}

static bool
find_events(struct snapshot *snapshot, const struct pickle_value *lists)
{
	for (uint32_t i = 0; lists && i < lists->length; i++) {
		const struct pickle_value *list =
			pickle_item(snapshot->pickle, lists, i);
		if (i == TRACE_MAX_DEVICES || list->kind != PICKLE_LIST)
			return trace_fail(
				snapshot->error, 0,
				"'device_traces' must be at most %d lists",
				TRACE_MAX_DEVICES);
		if (!visit(snapshot, list))
			return false;
		snapshot->devices[i].events = list;
	}
	return true;
}

/* torch.cuda.memory_snapshot() gives only the list of segments. */
static const struct pickle_value *
find_segments(const struct pickle *pickle)
{
	const struct pickle_value *root = pickle->root;
	if (root->kind == PICKLE_LIST && root->length > 0 &&
	    pickle_member(pickle, pickle_item(pickle, root, 0), "blocks",
			  PICKLE_LIST))
		return root;
	return pickle_member(pickle, root, "segments", PICKLE_LIST);
}

bool
snapshot_rewind(struct snapshot *snapshot)
{
	const struct pickle *pickle = snapshot->pickle;
	const struct pickle_value *segments = find_segments(pickle);

	if (!segments)
		return trace_fail(
			snapshot->error, 0,
			"this is no PyTorch memory snapshot: it has no 'segments'");
	if (!find_events(snapshot, pickle_member(pickle, pickle->root,
						 "device_traces", PICKLE_LIST)))
		return false;
	for (uint32_t i = 0; i < segments->length; i++) {
		if (!read_segment(snapshot, pickle_item(pickle, segments, i)))
			return false;
	}
	for (int i = 0; i < TRACE_MAX_DEVICES; i++) {
		if (!undo_events(snapshot, &snapshot->devices[i]))
			return false;
	}
	return true;
}

struct listing {
	struct snapshot_range *ranges;
	size_t count;
};

static void
list_range(struct listing *listing, const struct snapshot_range *range)
{
	listing->ranges =
		cli_extend(listing->ranges, listing->count, sizeof(*range));
	listing->ranges[listing->count++] = *range;
}

static void
list_member(struct hash_link *link, void *listing)
{
	list_range(listing, &((const struct member *)link)->range);
}

static int
by_address(const void *left, const void *right)
{
	const struct snapshot_range *a = left, *b = right;
	return (a->address > b->address) - (a->address < b->address);
}

struct snapshot_range *
snapshot_list_blocks(struct snapshot_device *device, size_t *count)
{
	struct listing listing = {0};
	hash_for_each(&device->blocks, list_member, &listing);
	if (listing.count > 0)
		qsort(listing.ranges, listing.count, sizeof(*listing.ranges),
		      by_address);
	*count = listing.count;
	return listing.ranges;
}

/* twalk() passes nothing to its function. */
static struct listing walked;

static void
list_node(const void *node, VISIT order, int depth)
{
	(void)depth;
	if (order == postorder || order == leaf)
		list_range(&walked, *(struct snapshot_range *const *)node);
}

struct snapshot_range *
snapshot_list_segments(struct snapshot_device *device, size_t *count)
{
	walked = (struct listing){0};
	twalk(device->segments, list_node);
	*count = walked.count;
	return walked.ranges;
}

void
snapshot_destroy(struct snapshot *snapshot)
{
	for (int i = 0; i < TRACE_MAX_DEVICES; i++) {
		struct snapshot_device *device = &snapshot->devices[i];
		hash_free_members(&device->blocks);
		tdestroy(device->segments, free);
		free(device->pools);
	}
	hash_free_members(&snapshot->pools);
}
