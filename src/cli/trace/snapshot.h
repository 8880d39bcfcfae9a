/* snapshot.h: the parts of a PyTorch memory snapshot, for its reader. */
#pragma once

#include "cli/trace/pickle.h"

enum snapshot_action {
	SNAPSHOT_OTHER,
	SNAPSHOT_ALLOC,
	SNAPSHOT_FREE_REQUESTED,
	SNAPSHOT_FREE,
	SNAPSHOT_SEGMENT_ALLOC,
	SNAPSHOT_SEGMENT_FREE,
	SNAPSHOT_MAP,
	SNAPSHOT_UNMAP,
	SNAPSHOT_REFUSAL,
};

struct snapshot_event {
	enum snapshot_action action;
	uint64_t address;
	uint64_t size_bytes;
	uint64_t stream;
	const struct pickle_value *entry;
};

/* A live block, or a segment. */
struct snapshot_range {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t stream;
	uint16_t pool;
};

/* One device. Its state is that before the first event, once it is rewound. */
struct snapshot_device {
	const struct pickle_value *events; /* A list, or NULL. */
	uint16_t *pools;                   /* Owned. One for each event. */
	struct hash blocks;                /* Of owned members. */
	void *segments;                    /* A tsearch tree of owned ranges. */
	uint64_t held_bytes;
	uint64_t peak_held_bytes;
};

/* Start from all zeroes, with the first two set. */
struct snapshot {
	const struct pickle *pickle;
	struct trace_error *error;
	struct snapshot_device devices[TRACE_MAX_DEVICES];
	bool is_expandable;
	uint64_t visits;
	struct hash pools; /* Of owned members: PyTorch's ids to numbers. */
};

/* Finds each device's events, and its state before the first of them. */
bool snapshot_rewind(struct snapshot *snapshot);

bool snapshot_read_event(const struct snapshot *snapshot,
			 const struct snapshot_device *device, uint32_t index,
			 struct snapshot_event *event);

/* The segment that holds an address, or NULL. */
const struct snapshot_range *
snapshot_find_segment(const struct snapshot_device *device, uint64_t address);

/* These two give a list in the order of addresses, which the caller frees. */
struct snapshot_range *snapshot_list_blocks(struct snapshot_device *device,
					    size_t *count);
struct snapshot_range *snapshot_list_segments(struct snapshot_device *device,
					      size_t *count);

void snapshot_destroy(struct snapshot *snapshot);
