/*
 * pool.h: one device's pool. Every function is thread-safe.
 *
 * The pool has an arena for each backing. It serves plain requests in one
 * context, its home, and stream-ordered requests in any. It never waits in
 * order to allocate: a caller that is refused asks it to make room.
 */
#pragma once

#include <stdatomic.h>

#include "base/state_layout.h"
#include "budget/budget.h"
#include "driver/context.h"
#include "stats/counters.h"

enum arena_kind {
	ARENA_DRIVER,
	ARENA_VMM,
	ARENA_COUNT,
};

/* The pool's answer for a context or an address that is not its business. */
#define POOL_NOT_MINE CUDA_ERROR_NOT_FOUND

struct pool;

/* `budget` outlives the pool. NULL without host memory. */
struct pool *pool_create(int device, struct budget *budget, bool defers_frees);

/* Only for a pool that holds nothing. */
void pool_destroy(struct pool *pool);

/* Opens the vmm arena. Returns NULL, or why the device cannot have one. */
const char *pool_open_vmm(struct pool *pool, uint64_t least_page_bytes);

/* Keeps a copy of the main counters there, from now on. */
void pool_mirror_to(struct pool *pool, struct state_counters *counters);

/* The floor is taken at the first allocation. */
void pool_set_floor(struct pool *pool, enum arena_kind arena, uint64_t bytes);

/* What callers know of a live block. */
struct pool_block {
	uint64_t address;
	uint64_t size_bytes; /* As requested. */
	uint64_t serial;     /* Never repeats in this pool. */
	enum arena_kind arena;
	bool is_segment; /* It is a whole allocation of the driver's. */
	bool is_ordered;
};

struct pool_request {
	struct stream_ref stream;
	uint64_t size_bytes; /* Above 0. */
	enum arena_kind arena;
	struct origin origin;
	bool is_retry;
	/* All else has been tried, so the card's headroom may be used. */
	bool is_last_try;
};

CUresult pool_alloc(struct pool *pool, const struct pool_request *request,
		    struct pool_block *block);

/*
 * Frees in the order of a stream, or as cuMemFree does if `order` is NULL. A
 * pool address that starts no live block gives CUDA_ERROR_INVALID_VALUE. After
 * any error the block is still live.
 */
CUresult pool_free(struct pool *pool, uint64_t address,
		   const struct stream_ref *stream, struct pool_block *block);

/* Whether an address lies in the pool's memory, live or not. */
bool pool_owns(struct pool *pool, uint64_t address);

/* The live block around an address. Errors are those of pool_free(). */
CUresult pool_find(struct pool *pool, uint64_t address,
		   struct pool_block *block);

/* Another process may open this native block, so it is never reused. */
void pool_mark_exported(struct pool *pool, uint64_t address);

/*
 * Keeps the live block that starts at `address` with that serial from being
 * reused, moved or released, even if the job frees it, until pool_unpin(). Not
 * for native blocks. If the block's context dies first, so do its pins.
 */
struct pool_pin;
CUresult pool_pin(struct pool *pool, uint64_t address, uint64_t serial,
		  struct pool_pin **pin);
void pool_unpin(struct pool *pool, struct pool_pin *pin);

/* The driver's own unit of memory under an address of a pinned block. */
struct pool_extent {
	uint64_t start;
	uint64_t size_bytes;
	/* 0 for a chunk from cuMemAlloc. Else it can be exported as a file. */
	CUmemGenericAllocationHandle handle;
};

CUresult pool_extent_at(struct pool *pool, uint64_t address,
			struct pool_extent *extent);

/* Counts a block that another route serves. Returns its serial. */
uint64_t pool_count_alloc(struct pool *pool, struct origin origin,
			  uint64_t size_bytes);
void pool_count_free(struct pool *pool, struct origin origin,
		     uint64_t size_bytes);

/*
 * Takes the cheapest step that may let a refused request through: reclaiming,
 * giving up to `wanted_bytes` back, or waiting for one stream's frees. It keeps
 * the vmm arena's pages if `keeps_pages`. False when no step is left.
 */
bool pool_make_room(struct pool *pool, const struct stream_ref *stream,
		    uint64_t wanted_bytes, bool keeps_pages);

/* If memory is short, frees what a stream capture would lock in. */
void pool_prepare_for_capture(struct pool *pool);

/* These need capture_exclude(). */
struct pool_pass {
	bool keeps_floor;
	/* The pass stops when this is not 0, or when the job calls the pool. */
	const atomic_uint *interruptions;
	/* Else driver blocks go back only while no GPU work is pending. */
	bool may_wait;
};

/* Whether the device and its peers finish their work within a moment. */
bool pool_poll_until_idle(struct pool *pool);
void pool_wait_for_frees(struct pool *pool);

/* Gives back and defragments. Returns whether anything changed. */
bool pool_tidy(struct pool *pool, const struct pool_pass *pass);

/*
 * Gives back all that is free above the floor, even while the job is busy. It
 * stops early if `interruptions` is not 0. Returns whether it gave anything.
 */
bool pool_give_back(struct pool *pool, const atomic_uint *interruptions);

/* While the card is short, freed driver blocks are not cached. */
void pool_set_under_pressure(struct pool *pool, bool is_under_pressure);

/* Changes whenever the job allocates or frees on this device. */
uint64_t pool_activity(struct pool *pool);

/* Whether a pass may have something to do. */
bool pool_needs_trim(struct pool *pool);

/* Call before the driver destroys a stream. */
void pool_forget_stream(struct pool *pool, const struct stream_ref *stream);

/* Call after a context's death. `freed` is told of the blocks that died. */
void pool_forget_context(struct pool *pool, CUcontext context,
			 void (*freed)(const struct pool_block *block,
				       void *argument),
			 void *argument);

/* Lets a device use vmm blocks. Frees then wait for its context, if given. */
CUresult pool_add_peer(struct pool *pool, int device, CUcontext context);

/* The byte counts of one moment. docs/report.md defines them. */
struct pool_sample {
	uint64_t live_bytes;
	uint64_t held_bytes;
	uint64_t free_bytes;
	uint64_t largest_free_bytes;
	uint64_t stranded_bytes;
	double fragmentation_percent;
};

#define POOL_MAP_CELLS 256

struct pool_stats {
	struct pool_sample now;
	struct pool_sample at_peak_held;
	struct pool_sample at_peak_fragmentation;
	uint64_t peak_live_bytes;
	uint64_t peak_held_bytes;
	uint64_t allocations;
	uint64_t frees;
	uint64_t hits;
	uint64_t passes;
	uint64_t free_wait_us;
	struct usage usage;
	/*
	 * The pool's memory in address order, near its peak. Each digit is a
	 * cell, from 0 for all free to 9 for all live.
	 */
	char peak_map[POOL_MAP_CELLS + 1];
	uint64_t peak_map_bytes;
};

/* For exit paths, `is_urgent` reads on even if the lock cannot be had. */
void pool_sample_stats(struct pool *pool, bool is_urgent,
		       struct pool_stats *stats);

/* The pool's free memory, and the part of it that any request can have. */
void pool_read_free(struct pool *pool, uint64_t *free_bytes,
		    uint64_t *usable_bytes);

/* A context of this device that the pool has seen alive, or NULL. */
CUcontext pool_context(struct pool *pool);

/* Stream-ordered use of the vmm arena, as a CUDA memory pool reports it. */
struct pool_ordered_use {
	uint64_t used_bytes;
	uint64_t peak_used_bytes;
	uint64_t reserved_bytes;
	uint64_t peak_reserved_bytes;
};

void pool_read_ordered_use(struct pool *pool, struct pool_ordered_use *use);
void pool_reset_ordered_peak(struct pool *pool, bool of_reserved);

/* Gives back vmm pages whose frees have finished, down to `kept_bytes`. */
void pool_trim_ordered(struct pool *pool, uint64_t kept_bytes);

/* Recomputes what the pool caches. Returns what is wrong, or NULL. */
const char *pool_check(struct pool *pool);
