/*
 * bindings.h: memory that is bound into a multicast object, a logical endpoint
 * or a sparse array, and lives as long as any part of it stays bound there.
 * Every function is thread-safe, and does nothing for an unknown target.
 */
#pragma once

#include "routes/hold.h"

enum target_kind {
	TARGET_MULTICAST, /* Keyed by its hold. */
	TARGET_ENDPOINT,  /* Keyed by its id. */
	TARGET_ARRAY,     /* Keyed by its handle. */
	TARGET_KIND_COUNT,
};

struct target_name {
	enum target_kind kind;
	uint64_t key;
};

/* A box in one part of a target: a device's range, or an array's level. */
struct region {
	uint64_t part;
	uint64_t start[3];
	uint64_t end[3];
};

static inline struct region
region_of_range(uint64_t part, uint64_t start, uint64_t size)
{
	return (struct region){part, {start}, {start + size, 1, 1}};
}

/*
 * Makes a target known, if it is not. It dies with `context`, which may be
 * NULL. If it `is_whole`, every region means all of it.
 */
void bindings_open(struct target_name name, CUcontext context, bool is_whole);

/* Replaces what is bound in a region by `memory`, or by nothing for NULL. */
void bindings_set(struct target_name name, struct region region,
		  struct hold *memory, const struct stream_ref *stream);

/*
 * These bracket the driver's call that destroys a target, since another thread
 * may get the same key at once. `target` may be NULL.
 */
struct target *bindings_take(struct target_name name);
void bindings_finish(struct target *target, bool is_destroyed);

void bindings_forget_context(CUcontext context);
