/* snapshot.h: what the log is handed. docs/report.md defines each figure. */
#pragma once

#include "pool/pool.h"

enum refusal_cause {
	CAUSE_CAP,
	CAUSE_CARD_FULL,
	CAUSE_FRAGMENTATION,
	CAUSE_GROUP,
};

struct refusal {
	int device;
	enum refusal_cause cause;
	uint64_t requested_bytes;
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t card_free_bytes;
	uint64_t other_bytes;
	uint64_t group_other_bytes;
	struct pool_moment pool;
	uint64_t ordinal; /* 1 for the device's first refusal. */
	bool is_in_capture;
	bool is_recovered;
};

struct device_snapshot {
	int device;
	uint64_t total_bytes;
	uint64_t cap_bytes;
	uint64_t floor_bytes;
	uint64_t managed_bytes;
	uint64_t overhead_bytes;
	bool is_overhead_known;
	const char *group; /* Empty for none. */
	uint64_t group_limit_bytes;
	uint64_t group_other_bytes;
	const char *uuid;
	char (*holder_names)[HOLDER_NAME_BYTES];
	const char *backing;         /* For cudaMalloc. */
	const char *ordered_backing; /* For stream-ordered calls. */
	struct pool_figures pool;
	struct refusal last_refusal; /* Its ordinal counts the refusals. */
};

/* Gives the devices in order, one per call, then false. Start with NULL. */
struct snapshot_source {
	bool (*next)(struct snapshot_source *source,
		     struct device_snapshot *snapshot);
	void *cursor;
	size_t device_count;
	bool is_urgent;
};

const char *refusal_cause_name(enum refusal_cause cause);

/* The one setting to try next. */
const char *refusal_advice(const struct refusal *refusal);

/* An index over 70 matters only if much of the free memory is stranded. */
bool snapshot_is_severe(const struct device_snapshot *snapshot);
