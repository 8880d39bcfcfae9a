/*
 * types.h: the pool's structures and its lock.
 *
 * One lock guards everything, and includes the shards' locks. It is never held
 * across a driver call that may wait for the device: that could stop the thread
 * whose next launch the device is waiting for. Nor is it held across mapping,
 * outside paged segments, sleep and wake. A function named `_locked` needs the
 * lock. One named `_may_unlock` needs it too, and may let go of it meanwhile.
 */
#pragma once

#include "base/hash.h"
#include "base/interval_set.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/units.h"
#include "driver/marks.h"
#include "driver/vmm.h"
#include "heap/heap.h"
#include "heap/layout.h"
#include "pool/pool.h"

#define SMALL_LIMIT_BYTES (256 * KIB)
#define MEDIUM_LIMIT_BYTES MIB
#define SLOT_CLASSES 56

/* The most records that one operation takes, apart from gathering pages. */
#define RECORDS_PER_STEP 16

enum tier {
	TIER_SMALL,  /* Part of a slab. */
	TIER_MEDIUM, /* Part of a chunk of the driver arena. */
	TIER_LARGE,  /* A range of the vmm arena, or a segment. */
	TIER_SLAB,   /* The part of a chunk that holds a slab. */
};

/*
 * Every range of the pool is one of these; the other fields have a meaning only
 * while it is taken. A live block's epoch is its serial, and its link is in
 * blocks.live or a shard's table. A slot's region is its slab, and it has no
 * neighbours.
 */
struct block {
	struct range range;
	union {
		uint64_t requested_bytes;
		struct slab *slab; /* For TIER_SLAB. */
	};
	unsigned arena : 1; /* enum arena_kind */
	unsigned tier : 2;  /* enum tier */
	bool is_ordered : 1;
	bool is_exported : 1;
	bool is_pinned : 1;
	/* It may have been pending when it was taken. */
	bool is_reused : 1;
	/* A slot that a shard has freed, and that its chunk still counts. */
	bool is_counted : 1;
	struct origin origin;
	uint32_t cache_id; /* Of the stream that it was requested on, or 0. */
};

enum region_kind {
	REGION_SEGMENT, /* A driver allocation that is one large block. */
	REGION_FLOOR,   /* A driver allocation that only holds the floor. */
	REGION_CHUNK,   /* One page that small and medium blocks share. */
	REGION_VA,      /* Reserved addresses of the vmm arena. */
	REGION_VIEW,    /* A second mapping of some of its pages. */
};

struct region {
	struct interval interval; /* In the region index. */
	enum region_kind kind;
	/* In segments.cached (while free), segments.floor or pages.ranges. */
	struct list link;
	struct range *first; /* Its lowest range, whose record never changes. */
	/* For a chunk. `page` is the large range under a vmm chunk. */
	enum arena_kind arena;
	size_t live_count;
	struct range *page;
	struct va_range va;
	uint64_t *hints; /* For query.c, or NULL. */
};

struct slab {
	struct list link; /* In arena.open_slabs while it has a free slot. */
	struct block *memory;
	struct region *chunk;
	uint64_t free_map;
	uint32_t slot_bytes;
	uint8_t slot_count;
	uint8_t size_class;
};

/* The free memory of one arena that has one owner. */
struct free_lists {
	struct bins medium;
	struct bins large;
	/* Pending slots, newest first. Ready ones are bits of their slabs. */
	struct range *slots[SLOT_CLASSES];
	size_t slot_count;
};

/* The pending ranges of one stream cache, or of all. Slots are left out. */
struct pending_totals {
	uint64_t bytes;
	uint64_t stranded_bytes; /* Of the large ones. */
	uint64_t large_count;
};

/*
 * Pending memory, which was freed behind queued work. Its stream may reuse it
 * at once; for everyone else it becomes ready when a fence passes.
 */
struct stream_cache {
	struct hash_link link;    /* In streams.by_stream, until detached. */
	struct hash_link id_link; /* In streams.by_id, for as long. */
	uint32_t id;
	struct list in_pool;
	struct stream_ref stream; /* With no handle, the whole context. */
	struct marks marks;
	uint64_t epoch;          /* For ranges that are freed now. */
	uint64_t unfenced_bytes; /* Freed since the last fence was added. */
	/* The fences cover all that is here, and cannot be set from afar. */
	bool is_fence_final;
	bool is_detached;
	unsigned waiter_count; /* Threads that use it without the lock. */
	struct pending_totals counted; /* Its part of streams.totals. */
	struct shard *shard;    /* NULL unless the stream is a busy one. */
	unsigned request_count; /* Towards getting one. */
	uint64_t grown_to;      /* Where the last pages that it needed end. */
	struct list view_uses;  /* The views that its work may still use. */
	struct free_lists lists[ARENA_COUNT];
};

struct arena {
	struct free_lists ready;
	struct list open_slabs[SLOT_CLASSES];
	uint32_t slot_counts[SLOT_CLASSES];
	uint64_t chunk_bytes; /* The size of one. */
	size_t chunk_count;
	size_t busy_chunk_count; /* Those that have a live block. */
	uint64_t held_bytes;
	uint64_t used_bytes; /* Live blocks, with their rounding. */
	uint64_t peak_used_bytes;
};

/* How one size of segment has been asked for. */
struct size_history {
	uint64_t size_bytes;
	uint64_t freed_at_ms; /* 0 if a request came last. */
	unsigned reuse_count;
};

#define SIZE_HISTORY_COUNT 1024

/* Each part is set up in pool.c, and then written only by the file named. */

struct block_table { /* block.c */
	uint64_t activity;
	struct object_pool records;
	struct hash live;
	struct pool_ordered_use ordered;
	uint64_t untrimmed_bytes; /* The peak of ordered use since a trim. */
	uint64_t release_threshold_bytes;
	uint64_t plain_vmm_bytes;
	uint64_t chunk_used_bytes;
};

struct stream_caches { /* stream_cache.c */
	struct stream_cache *last;
	struct hash by_stream;
	struct hash by_id;
	struct list all;
	size_t count;
	struct list *next_polled; /* In `all`, or NULL. */
	uint32_t last_id;
	/* A free that leaves more than this unfenced sets a fence. */
	uint64_t unfenced_limit_bytes;
	/* Requests change only the last cache, so only its part is stale. */
	struct pending_totals totals;
};

#define SHARD_LIMIT 16

/* Written by shard.c with the lock. A request reads the first three without. */
struct shards {
	atomic_uint count;
	_Atomic uint64_t keys[SHARD_LIMIT]; /* Of their streams, or 0. */
	struct shard *all[SHARD_LIMIT];     /* They last as long as the pool. */
	unsigned bound_map;                 /* Those that have a stream. */
	unsigned closed_map; /* Those whose locks the pool's holder has. */
};

struct region_index {               /* lookup.c */
	struct interval_set chunks; /* Apart, as they may lie inside a range. */
	struct interval_set others;
};

struct segments { /* segment.c */
	bool is_under_pressure;
	struct list cached; /* Coldest first. */
	uint64_t cached_bytes;
	struct list floor;
	uint64_t floor_bytes;
	struct size_history histories[SIZE_HISTORY_COUNT];
};

struct page_table {     /* pages.c */
	struct vmm vmm; /* Its page size is 0 until it is opened. */
	struct list ranges;
	struct bins unmapped; /* Holes: addresses with no page behind them. */
	uint64_t transfer_bytes; /* Free pages that are in no bins just now. */
};

struct views {           /* view.c */
	struct list all; /* The one that was used last comes last. */
	size_t count;
	uint64_t mapped_bytes;
	bool has_large;  /* Set by a large one, until none at all is left. */
	bool has_mapped; /* The driver has been seen to allow them. */
	bool are_forbidden;
};

struct pool_user {
	uintptr_t thread;
	uint32_t cache_id;
	uint64_t clock;
};

struct misses {              /* misses.c */
	uint64_t paid_until; /* A count of requests. */
	uint64_t clock;
	/* The latest, and the one before it on another thread and stream. */
	struct pool_user users[2];
};

struct floor { /* floor.c, and for the last two reserve.c */
	bool is_to_take;
	bool is_suspended;
	enum arena_kind arena;
	uint64_t bytes;
	struct reserve *reserves;
	uint64_t reserve_bytes;
};

struct metrics { /* metrics.c */
	uint64_t walk_debt;
	uint64_t unnoted_bytes;
	uint64_t note_after_bytes;
	uint64_t map_live_bytes; /* When the map was drawn. */
	uint64_t map_tensor_bytes;
	struct pool_stats peaks; /* Only the peak samples and the map. */
};

struct tensor_table { /* tensors.c, and for the peaks metrics.c */
	uint64_t traffic;
	uint64_t unseen_bytes; /* In segments that are not in the layout. */
	bool is_paged;
	bool is_expandable;
	struct framework_stats stats; /* Only the peaks and the reclaims. */
	struct layout layout;
};

/* A tensor was made or, with a size of 0, freed. */
struct tensor_report {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t reserved_bytes;
	uint64_t graph_mark;
};

#define REPORT_QUEUE_LIMIT 2048

struct paging { /* See segment_pages.h for stamps. */
	uint64_t clock;
	/* The device and its peers have passed the frees up to this stamp. */
	uint64_t fenced;
	uint64_t version; /* Rises at each change to a segment. */
	bool is_tight;    /* A tensor has needed another's former pages. */
	bool is_stopped;  /* Holes are filled, but no page is evicted. */
	struct paging_counts counts;
	/* Large handles of freed segments. Their epochs are stamps. */
	struct bins leftovers;
};

/* sleep.c and wake.c. While it is asleep, no page is mapped or moved. */
struct pool_sleep {
	bool is_asleep;
	/* What a failing driver has left. A wake ends only when none is. */
	bool has_read_only_pages;
	bool has_queued_copies;
	struct span stray_mapping; /* It is in no table of pages. */
};

enum round_trip { /* round_trip.c */
	ROUND_TRIP_UNTRIED,
	ROUND_TRIP_PASSED,
	ROUND_TRIP_FAILED,
};

/* host_pages.c, which needs no lock. How much is spilled is in the budget. */
struct pool_spill {
	_Atomic uint64_t limit_bytes; /* 0 while spill is off. */
	bool is_checked;              /* By vrampool doctor. */
	_Atomic uint64_t count;       /* How often it has spilled. */
	atomic_bool has_named_obstacle;
};

struct pool {
	struct lock lock;
	unsigned unlocked_count; /* Operations that have let go of the lock. */
	unsigned report_count;   /* Beside the lock, as each taker reads it. */
	int device;
	bool defers_frees;
	struct budget *budget;
	CUcontext context;         /* That of plain requests, or NULL. */
	uint64_t growth_count;     /* How often an arena has taken memory. */
	uint64_t trimmed_activity; /* The activity at the last complete trim. */
	/* Memory calls that are made unlocked. A failing request awaits them.
	 */
	uint64_t transfers_begun;
	uint64_t transfers_ended;
	struct shards shards;
	struct block_table blocks;
	struct stream_caches streams;
	struct floor floor;
	struct counters counters;
	struct metrics metrics;
	struct region_index regions;
	struct hash pins;     /* pin.c, by address */
	struct hash unpooled; /* unpooled.c */
	struct arena arenas[ARENA_COUNT];
	struct page_table pages;
	struct views views;
	struct pool_sleep sleep;
	_Atomic enum round_trip round_trip;
	struct pool_spill spill;
	struct misses misses;
	struct segments segments;
	uint64_t tensor_serial;
	struct paging paging;
	struct tensor_table tensors;                      /* PyTorch's. */
	struct tensor_report reports[REPORT_QUEUE_LIMIT]; /* tensors.c */
};

static inline struct block *
block_of(struct range *range)
{
	return CONTAINER_OF(range, struct block, range);
}

static inline struct block *
block_of_link(struct hash_link *link)
{
	return CONTAINER_OF(link, struct block, range.link);
}

static inline struct stream_cache *
cache_of(struct list *link)
{
	return CONTAINER_OF(link, struct stream_cache, in_pool);
}

static inline uint64_t
pool_page_bytes(const struct pool *pool)
{
	return pool->pages.vmm.page_bytes;
}

static inline bool
pool_is_paging(const struct pool *pool)
{
	return pool->tensors.is_paged;
}

/* The parts of live blocks that have no pages. */
static inline uint64_t
pool_absent_bytes(const struct pool *pool)
{
	return pool->tensors.layout.absent_bytes;
}

static inline uint64_t
tensor_table_held_bytes(const struct tensor_table *table)
{
	return table->layout.segment_bytes + table->unseen_bytes -
	       table->layout.absent_bytes;
}

static inline uint64_t
tensor_table_free_bytes(const struct tensor_table *table)
{
	return sub_saturating(table->layout.free.free_bytes,
			      table->layout.absent_bytes);
}

/* The ready ranges of the vmm arena, whose pages any request may have. */
#define READY_PAGES(pool) (&(pool)->arenas[ARENA_VMM].ready.large)

void tensors_apply_reports_locked(struct pool *pool);

/* False if some shard could not be had within that time. */
bool shards_close_locked(struct pool *pool, uint64_t limit_ms);
void shards_open_locked(struct pool *pool);

/* Whoever has the lock sees every request, and every tensor's report. */
static inline void
pool_catch_up_locked(struct pool *pool)
{
	if (pool->shards.bound_map & ~pool->shards.closed_map)
		shards_close_locked(pool, UINT64_MAX);
	if (__builtin_expect(pool->report_count > 0, false))
		tensors_apply_reports_locked(pool);
}

static inline void
pool_lock(struct pool *pool)
{
	lock_take(&pool->lock);
	pool_catch_up_locked(pool);
}

/* For one that has changed no counter. */
static inline void
pool_unlock_unpublished(struct pool *pool)
{
	if (pool->shards.closed_map)
		shards_open_locked(pool);
	lock_drop(&pool->lock);
}

static inline void
pool_unlock(struct pool *pool)
{
	counters_publish(&pool->counters, pool->budget);
	pool_unlock_unpublished(pool);
}

/* These bracket a driver call that is made without the lock. */
static inline void
pool_unlock_for_driver(struct pool *pool)
{
	pool->unlocked_count++;
	pool_unlock(pool);
}

static inline void
pool_relock(struct pool *pool)
{
	pool_lock(pool);
	pool->unlocked_count--;
}

/* The same, for one that takes, moves or releases memory. */
static inline void
pool_begin_transfer(struct pool *pool)
{
	pool->transfers_begun++;
	pool_unlock_for_driver(pool);
}

static inline void
pool_end_transfer(struct pool *pool)
{
	pool_relock(pool);
	pool->transfers_ended++;
}

/* What our own limits leave. */
static inline uint64_t
pool_allowed_bytes(const struct pool *pool)
{
	return budget_is_capped(pool->budget)
		       ? budget_available_bytes(pool->budget)
		       : BUDGET_UNLIMITED_BYTES;
}

/* What the pool leaves on the card for allocations that it cannot see. */
static inline uint64_t
pool_headroom_bytes(const struct pool *pool)
{
	return min_u64(128 * MIB, pool->budget->total_bytes / 128);
}

/* The most that is worth holding for a job that uses that much. */
static inline uint64_t
pool_lean_bytes(uint64_t used_bytes)
{
	return used_bytes + max_u64(used_bytes / 25, 24 * MIB);
}

/* A context's own memory, or the rest of a group, can squeeze the floor. */
static inline uint64_t
pool_floor_bytes(const struct pool *pool)
{
	return pool->floor.is_suspended || pool->sleep.is_asleep
		       ? 0
		       : min_u64(pool->floor.bytes,
				 budget_allowance_bytes(pool->budget));
}

static inline struct bins *
bins_of(struct free_lists *lists, enum tier tier)
{
	return tier == TIER_LARGE ? &lists->large : &lists->medium;
}

static inline struct region *
chunk_find_empty_locked(struct pool *pool, enum arena_kind kind)
{
	struct arena *arena = &pool->arenas[kind];
	struct range *range =
		bins_find(&arena->ready.medium, arena->chunk_bytes);
	return range ? range->region : NULL;
}
