/*
 * pool.h: one device's pool. Every function is thread-safe.
 *
 * The pool has an arena for each backing. It serves plain requests in one
 * context, the first that it sees, and stream-ordered requests in any. It never
 * waits in order to allocate: a caller that is refused asks it to make room.
 */
#pragma once

#include "driver/context.h"
#include "stats/snapshot.h"

enum arena_kind {
	ARENA_DRIVER,
	ARENA_VMM,
	ARENA_COUNT,
};

/*
 * The pool's answer for a context or an address that is not its business. No
 * driver gives this code, so a driver's error is never taken for it.
 */
#define POOL_NOT_MINE ((CUresult)(CUDA_ERROR_UNKNOWN + 1))

struct pool;

/* `budget` outlives the pool. NULL without host memory. */
struct pool *pool_create(int device, struct budget *budget, bool defers_frees);

/* Only for a pool that holds nothing. */
void pool_destroy(struct pool *pool);

/* Opens the vmm arena. Returns NULL, or why the device cannot have one. */
const char *pool_open_vmm(struct pool *pool, uint64_t least_page_bytes);

/* From now on, pages are moved where a view would have been built. */
void pool_forbid_views(struct pool *pool);

/* Keeps a copy of the main counters there, from now on. */
void pool_publish_to(struct pool *pool, struct state_counters *counters);

/* The floor is taken at the first allocation. */
void pool_set_floor(struct pool *pool, enum arena_kind arena, uint64_t bytes);

/* While it is suspended the floor counts as 0, so a trim gives it back. */
void pool_suspend_floor(struct pool *pool, bool is_suspended);

/* For a pool in use. The next trim gives back or takes the difference. */
void pool_change_floor(struct pool *pool, uint64_t bytes);

/* What callers know of a live block. */
struct pool_block {
	uint64_t address;
	uint64_t size_bytes; /* As requested. */
	uint64_t serial;     /* Never repeats in this pool. */
	enum arena_kind arena;
	struct origin origin;
	bool is_segment; /* It is one whole cuMemAlloc. */
	bool is_ordered;
	/*
	 * After a free: what the driver will take back when the stream gets
	 * there. It is still charged, and the caller must credit it.
	 */
	uint64_t pending_bytes;
};

#define POOL_WAIT_LIMIT 32

/* Other streams' frees, each up to an epoch. It starts zeroed. */
struct pool_waits {
	unsigned count;
	struct {
		uint32_t cache_id;
		uint64_t epoch;
	} each[POOL_WAIT_LIMIT];
};

struct pool_request {
	struct stream_ref stream;
	uint64_t size_bytes; /* Above 0. */
	enum arena_kind arena;
	struct origin origin;
	/* It may have the free pages inside paged segments. */
	bool may_evict;
	/* Its stream's requests try a shard first. */
	bool may_shard;
	bool is_retry;
	/* It may use the card's headroom, and more than the card reports. */
	bool uses_headroom;
	/* Its caller copes with a refusal, so that is better than a spill. */
	bool shuns_spill;
	/* Host pages make up for what is missing. It uses the headroom too. */
	bool spills;
	/* What its stream may wait for if nothing else will do, or NULL. */
	const struct pool_waits *waits;
};

CUresult pool_alloc(struct pool *pool, const struct pool_request *request,
		    struct pool_block *block);

/*
 * Frees in the order of a stream, or as cuMemFree does if `stream` is NULL. A
 * pool address that starts no live block gives CUDA_ERROR_INVALID_VALUE. After
 * any error the block is still live.
 */
CUresult pool_free(struct pool *pool, uint64_t address,
		   const struct stream_ref *stream, struct pool_block *block);

/*
 * The same two for a busy stream, under its shard's lock alone. They give 0 or
 * false for what needs the pool's lock, and change nothing then.
 */
uint64_t pool_alloc_in_shard(struct pool *pool, const struct stream_ref *stream,
			     uint64_t size_bytes, uint8_t holder);
bool pool_free_in_shard(struct pool *pool, const struct stream_ref *stream,
			uint64_t address);

/* The live block around an address. Errors are those of pool_free(). */
CUresult pool_find(struct pool *pool, uint64_t address, struct pool_block *out);

/*
 * Another process or device may know the memory of this block. So its pages do
 * not sleep, and if it is a segment, it is never reused.
 */
void pool_mark_exported(struct pool *pool, uint64_t address);

/*
 * Keeps the live block that starts at `address` with that serial from being
 * reused, moved or released, even if the job frees it, until pool_unpin(). Not
 * for segments. If the block's context dies first, so do its pins.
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

/* What the pool can do for a request that was refused. */
enum pool_step {
	POOL_COLLECT_FREES, /* Finished frees, and empty slabs and chunks. */
	POOL_RELEASE_PAGES,
	POOL_RELEASE_SEGMENTS,
	POOL_EVICT_PAGES,        /* The fenced free pages of paged segments. */
	POOL_WAIT_FOR_TENSORS,   /* For the device, to fence the others. */
	POOL_WAIT_FOR_STREAMS,   /* For their pending frees. */
	POOL_WAIT_FOR_TRANSFERS, /* For other threads' calls to the driver. */
};

/*
 * Returns whether the step gained anything. A release stops at `wanted_bytes`,
 * and lowers that by what it gave back. A wait for streams stops when that much
 * is ready. `stream` is the requester's.
 */
bool pool_reclaim_step(struct pool *pool, enum pool_step step,
		       const struct stream_ref *stream, uint64_t *wanted_bytes);

/*
 * Adds one more fence of another stream to what a request's stream may wait
 * for. False if there is none, or if its own frees could come to
 * `wanted_bytes`.
 */
bool pool_add_wait(struct pool *pool, const struct stream_ref *stream,
		   uint64_t wanted_bytes, struct pool_waits *waits);

/*
 * Keeps free memory in reach of a capture's requests. It waits only for a paged
 * cache, and only if the job is short of memory without that.
 */
void pool_prepare_for_capture(struct pool *pool);

/* Fences the frees that a capture has held back, before more work follows. */
void pool_resume_after_capture(struct pool *pool);

struct pool_trim {
	bool keeps_floor;
	/* It only gives back, and goes on although the job uses the pool. */
	bool is_urgent;
	/* Else segments go back only while no GPU work is pending. */
	bool may_wait;
	const atomic_uint *interruptions; /* It stops when this is not 0. */
	/* An urgent one keeps the pages for that many live bytes. */
	uint64_t needed_bytes;
};

/*
 * A trim gives free memory back, refills the floor and defragments it. It stops
 * when a capture begins, and returns whether anything changed.
 */
bool pool_trim(struct pool *pool, const struct pool_trim *options);
void pool_wait_for_frees(struct pool *pool);

/* Whether the device and its peers finish their work within a moment. */
bool pool_poll_until_idle(struct pool *pool);

/* While the card is short, freed segments are not cached. */
void pool_set_under_pressure(struct pool *pool, bool is_under_pressure);

/* Changes whenever the job allocates or frees on this device. */
uint64_t pool_activity(struct pool *pool);

/* The most that has been live since the last call that restarted the count. */
uint64_t pool_recent_peak_bytes(struct pool *pool, bool restarts);

/* Whether a trim may have something to do. */
bool pool_needs_trim(struct pool *pool);

/* Call before the driver destroys a stream. */
void pool_forget_stream(struct pool *pool, const struct stream_ref *stream);

/* Call after a context's death. `freed` is told of the blocks that died. */
void pool_forget_context(struct pool *pool, CUcontext context,
			 void (*freed)(const struct pool_block *block,
				       void *argument),
			 void *argument);

/* Lets another device use vmm blocks. */
CUresult pool_grant_access(struct pool *pool, int device);

/*
 * The sample counts towards the peaks. For exit paths, `is_urgent` reads on
 * even if the lock cannot be had.
 */
void pool_sample_stats(struct pool *pool, bool is_urgent,
		       struct pool_stats *stats);

/* Leaves the map alone while pages are on the move. */
void pool_draw_map(struct pool *pool, struct pool_map *map);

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
	/*
	 * The usable free memory that the driver's pool would have kept: up to
	 * its threshold, and to the most that was used since its last trim.
	 */
	uint64_t kept_bytes;
};

void pool_set_release_threshold(struct pool *pool, uint64_t bytes);

void pool_read_ordered_use(struct pool *pool, struct pool_ordered_use *use);
void pool_reset_ordered_peak(struct pool *pool, bool of_reserved);

/* Gives back vmm pages whose frees have finished, down to `kept_bytes`. */
void pool_trim_ordered(struct pool *pool, uint64_t kept_bytes);

/* Gives back free vmm pages, down to the floor. */
void pool_release_free_pages(struct pool *pool);

/*
 * A segment of PyTorch's is followed from its first tensor until it is freed.
 * It is paged if its block was requested with CACHE_PAGED. The pool removes its
 * own blocks itself.
 */
void pool_add_segment(struct pool *pool, uint64_t address, uint64_t size_bytes);
void pool_remove_segment(struct pool *pool, uint64_t address);

/* PyTorch maps or unmaps one handle of an expandable segment. */
void pool_expand_segment(struct pool *pool, uint64_t address,
			 uint64_t size_bytes);
void pool_shrink_segment(struct pool *pool, uint64_t address);

struct pool_tensor {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t reserved_bytes; /* Of all of PyTorch's segments, or 0. */
	/* If set, the pool gives the serial, and at a removal the size too. */
	bool wants_serial;
	uint64_t serial; /* 0 while the tensor is not counted. */
};

/* After false, nothing may use the tensor until pool_back_tensor() succeeds. */
bool pool_add_tensor(struct pool *pool, struct pool_tensor *tensor);
void pool_remove_tensor(struct pool *pool, struct pool_tensor *tensor);

/*
 * These two fill holes. They read the request's tries, and set the rest of it;
 * its size is what is still missing. The first may wait for the device. The
 * second also keeps all pages of the block at `address`, until that is freed.
 */
CUresult pool_back_tensor(struct pool *pool, struct pool_request *request,
			  struct pool_tensor *tensor);
CUresult pool_pin_segment(struct pool *pool, struct pool_request *request,
			  uint64_t address);

/* No page is evicted from now on. Returns whether any could have been. */
bool pool_stop_paging(struct pool *pool);

/* The free pages of paged segments that a request could have, after a wait. */
uint64_t pool_evictable_bytes(struct pool *pool);
uint64_t pool_read_absent_bytes(struct pool *pool);

/* The paged segments, all together. */
struct pool_cache {
	uint64_t traffic;
	uint64_t held_bytes;
	uint64_t free_bytes;
};

/* Call it often: frees get their time from here. */
void pool_watch_cache(struct pool *pool, struct pool_cache *cache);

struct pool_cache_trim {
	struct pool_trim trim;
	uint64_t freed_by_ms; /* Pages that were freed later stay. */
	/* The job has made no tensor for a while, and must not have since. */
	bool is_quiet;
};

/*
 * Gives back free pages of paged segments, and says how much. Returns false if
 * the GPU or the job kept it from finishing.
 */
bool pool_trim_cache(struct pool *pool, const struct pool_cache_trim *options,
		     uint64_t *bytes);

/* Recomputes what the pool caches. Returns what is wrong, or NULL. */
const char *pool_check(struct pool *pool);
