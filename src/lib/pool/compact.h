/* compact.h: defragmentation, in steps between which the job can get in. */
#pragma once

#include "pool/types.h"

/* Under a millisecond at the slowest published cost of mapping. */
#define STEP_BYTES (8 * MIB)

struct pass {
	struct pool *pool;
	/* With NULL, the pass is one step. */
	const struct pool_trim *options;
	uint64_t activity; /* At its start. */
	bool has_changed;
	bool is_stopped;
	bool has_met_work; /* The GPU was busy, so segments are left. */
};

/* Ends a step, and lets others in. False if the pass must stop. */
bool pass_yield_may_unlock(struct pass *pass);

/* Makes one run of `new_bytes` of new pages and the scattered free ones. */
void compact_pages_may_unlock(struct pass *pass, uint64_t new_bytes);

/* Extends `run`, or starts one, over a hole. False if it was cut short. */
bool compact_fill_hole_may_unlock(struct pass *pass, struct range *run,
				  struct range *hole, uint64_t new_bytes,
				  uint64_t moved_bytes);

/* Maps new pages in as many runs as a shortage of addresses requires. */
void compact_map_runs_may_unlock(struct pass *pass, uint64_t new_bytes);
