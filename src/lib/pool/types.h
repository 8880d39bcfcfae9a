/*
 * types.h: the pool's structures, shared by the files of this folder.
 *
 * One lock guards everything. It is held across driver calls that map memory,
 * and never across one that may wait for the device: that could stop the thread
 * whose next launch the device is waiting for. A function that lets go of the
 * lock says so.
 */
#pragma once

#include "base/hash.h"
#include "base/interval_set.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/units.h"
#include "driver/fence.h"
#include "driver/vmm.h"
#include "heap/heap.h"
#include "pool/pool.h"

#define SMALL_LIMIT_BYTES (256 * KIB)
#define MEDIUM_LIMIT_BYTES MIB
#define SLOT_CLASSES 56

/* The most records that one operation takes, apart from gathering pages. */
#define RECORDS_PER_STEP 16

/* How many visits to free ranges the peak index may save up. */
#define VISIT_CREDIT_LIMIT 65536

enum tier {
	TIER_SMALL,  /* Part of a slab. */
	TIER_MEDIUM, /* Part of a chunk of the driver arena. */
	TIER_LARGE,  /* Part of a space, or a whole driver allocation. */
	TIER_SLAB,   /* The part of a chunk that holds a slab. */
};

/*
 * Every range of the pool is one of these; the other fields have a meaning only
 * while it is taken. A live block's stamp is its serial, and its link is in
 * pool.live. A slot's region is its slab, and it has no neighbours.
 */
struct block {
	struct range range;
	union {
		uint64_t requested_bytes;
		struct slab *slab; /* For TIER_SLAB. */
	};
	uint8_t arena; /* enum arena_kind */
	uint8_t tier;  /* enum tier */
	bool is_ordered;
	bool is_exported;
	bool is_pinned;
	struct origin origin;
};

enum region_kind {
	REGION_SEGMENT, /* A driver allocation that is one large block. */
	REGION_FLOOR,   /* A driver allocation that only holds the floor. */
	REGION_CHUNK,   /* One page that small and medium blocks share. */
	REGION_VA,      /* Reserved addresses of the vmm arena. */
};

struct region {
	struct interval interval; /* In pool.chunks or pool.regions. */
	enum region_kind kind;
	/* In pool.cached (while free), pool.ballast or pool.spaces. */
	struct list link;
	struct range *first; /* Its lowest range, whose record never changes. */
	/* For a chunk. `page` is the large range under a vmm chunk. */
	enum arena_kind arena;
	size_t live_count;
	struct range *page;
	struct va_range va;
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
	/* Lanes only, newest first. Clean slots are bits of their slabs. */
	struct range *slots[SLOT_CLASSES];
	size_t slot_count;
};

/*
 * Memory that was freed behind queued work. Its stream may reuse it at once;
 * for everyone else it becomes clean when a fence passes.
 */
struct stream_cache {
	struct hash_link link; /* In pool.caches_by_stream, until orphaned. */
	struct list in_pool;
	struct stream_ref
		stream; /* With no stream, the whole context's work. */
	struct fence fence;
	uint64_t epoch;        /* For ranges that are freed now. */
	uint64_t marked_epoch; /* What the fence covers; 0 if it is not set. */
	/* The fence covers all that is here, and cannot be set from afar. */
	bool is_fence_final;
	bool is_detached;
	unsigned waiter_count; /* Threads that use it without the lock. */
	struct free_lists lists[ARENA_COUNT];
};

struct arena {
	struct free_lists ready;
	struct list open_slabs[SLOT_CLASSES];
	uint32_t slot_counts[SLOT_CLASSES];
	uint64_t chunk_bytes; /* The size of one. */
	uint64_t held_bytes;
	uint64_t used_bytes; /* Live blocks, with their rounding. */
	uint64_t peak_used_bytes;
};

/* How one size of whole block has been asked for. */
struct size_history {
	uint64_t size_bytes;
	uint64_t freed_at_ms; /* 0 if a request came last. */
	unsigned reuse_count;
};

#define SIZE_HISTORY_COUNT 1024

struct pool {
	struct lock lock;
	uint64_t activity;
	struct object_pool records;
	struct hash live;
	struct stream_cache *last_cache;
	CUcontext context;
	bool defers_frees;
	bool has_floor_to_take;
	bool is_under_pressure;

	struct pool_stats stats; /* Of `now`, only the live bytes. */
	struct pool_ordered_use ordered;
	uint64_t plain_vmm_bytes;
	uint64_t walk_credit;
	uint64_t unnoted_bytes;
	uint64_t note_after_bytes;
	uint64_t chunk_bytes;
	uint64_t busy_chunk_bytes; /* Chunks that have a live block. */
	uint64_t chunk_used_bytes;
	uint64_t growth_count;
	struct state_counters *mirror;
	uint64_t mapped_live_bytes; /* When the map was drawn. */
	struct hash pins;           /* By address. */

	int device;
	struct budget *budget;
	uint64_t floor_bytes;
	enum arena_kind floor_arena;
	uint64_t trimmed_activity; /* The activity at the last whole pass. */

	struct hash caches_by_stream;
	struct list caches;
	CUcontext *peers;
	size_t peer_count;
	unsigned unlocked_count; /* Operations that have let go of the lock. */
	uint64_t releases_begun;
	uint64_t releases_ended;

	struct interval_set chunks;
	struct interval_set regions;
	struct arena arenas[ARENA_COUNT];

	struct list cached; /* Coldest first. */
	uint64_t cached_bytes;
	struct list floor_segments;
	uint64_t floor_segment_bytes;
	struct size_history histories[SIZE_HISTORY_COUNT];

	struct vmm vmm; /* Its page size is 0 until it is opened. */
	struct reserve *reserves;
	uint64_t reserve_bytes;
	struct list va_ranges;
	struct bins unmapped; /* Addresses with no page behind them. */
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

static inline void
pool_lock(struct pool *pool)
{
	lock_take(&pool->lock);
}

#define MIRROR(field, value)                                                   \
	atomic_store_explicit(&pool->mirror->field, value, memory_order_relaxed)

static inline void
pool_unlock(struct pool *pool)
{
	if (pool->mirror) {
		const struct pool_stats *stats = &pool->stats;
		MIRROR(live_bytes, stats->now.live_bytes);
		MIRROR(peak_live_bytes, stats->peak_live_bytes);
		MIRROR(held_bytes, pool->budget->held_bytes);
		MIRROR(peak_held_bytes, pool->budget->peak_held_bytes);
		MIRROR(allocations, stats->allocations);
		MIRROR(frees, stats->frees);
		MIRROR(pool_hits, stats->hits);
	}
	lock_drop(&pool->lock);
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

/* What the pool leaves on the card for allocations that it cannot see. */
static inline uint64_t
pool_headroom_bytes(const struct pool *pool)
{
	return min_u64(128 * MIB, pool->budget->total_bytes / 128);
}

/* A context's own memory, or the rest of a group, can squeeze the floor. */
static inline uint64_t
pool_floor_bytes(const struct pool *pool)
{
	return min_u64(pool->floor_bytes, budget_allowance_bytes(pool->budget));
}

static inline void
pool_describe(const struct block *block, struct pool_block *out)
{
	*out = (struct pool_block){
		.address = block->range.start,
		.size_bytes = block->requested_bytes,
		.serial = block->range.epoch,
		.arena = block->arena,
		.is_segment = block->arena == ARENA_DRIVER &&
			      block->tier == TIER_LARGE,
		.is_ordered = block->is_ordered,
	};
}

static inline struct bins *
bins_of(struct free_lists *lists, enum tier tier)
{
	return tier == TIER_LARGE ? &lists->large : &lists->medium;
}

/* free.c */
/* These take a block that has left pool.live. A NULL lane makes it clean. */
void block_count_free_locked(struct pool *pool, struct block *block);
void block_make_free_locked(struct pool *pool, struct block *block,
			    struct stream_cache *cache);
/* Both of those. */
void pool_put_locked(struct pool *pool, struct block *block,
		     struct stream_cache *cache);

/* find.c */
bool lookup_owns_locked(const struct pool *pool, uint64_t address);

/* pin.c */
/* Takes a pinned block that the job frees. This may let go of the lock. */
CUresult pin_keep_may_unlock(struct pool *pool, struct block *block,
			     const struct stream_ref *stream);
struct block *pin_kept_block_locked(struct pool *pool, uint64_t address);
void pins_forget_context_locked(struct pool *pool, CUcontext context);

/* map.c */
void map_draw_locked(struct pool *pool);

/* slab.c, whose other functions are in slab.h. */
/* Makes a shelf's slots clean, up to a stamp. */
void slab_retire_locked(struct pool *pool, struct free_lists *lists,
			uint64_t epoch);
/* Dissolves the empty slabs that were kept for reuse. */
bool slab_purge_locked(struct pool *pool);

/* chunk.c. Adding a driver chunk lets go of the lock. */
CUresult chunk_add_may_unlock(struct pool *pool,
			      const struct pool_request *request);
struct region *chunk_find_empty_locked(struct pool *pool, enum arena_kind kind);
/* Turns empty vmm chunks back into large free ranges. */
bool chunk_purge_vmm_locked(struct pool *pool);

/* lane.c */
void free_lists_init(struct free_lists *lists, uint64_t page_bytes);
struct stream_cache *
stream_cache_search_locked(struct pool *pool, const struct stream_ref *stream);

static inline bool
stream_cache_is_at(const struct stream_cache *cache,
		   const struct stream_ref *stream)
{
	return cache && cache->stream.handle == stream->handle &&
	       cache->stream.context == stream->context &&
	       cache->stream.thread_id == stream->thread_id;
}

static inline struct stream_cache *
stream_cache_find_locked(struct pool *pool, const struct stream_ref *stream)
{
	return stream_cache_is_at(pool->last_cache, stream)
		       ? pool->last_cache
		       : stream_cache_search_locked(pool, stream);
}

/* Gives the lane, ready for a free at its stamp. */
CUresult stream_cache_open_locked(struct pool *pool,
				  const struct stream_ref *stream,
				  struct stream_cache **out);
bool stream_cache_has_memory(const struct stream_cache *cache);
void stream_cache_retire_arena_locked(struct pool *pool,
				      struct stream_cache *cache,
				      enum arena_kind arena, uint64_t epoch);
/* The lane's context has died, and its work with it. */
void stream_cache_discard_locked(struct pool *pool, struct stream_cache *cache);
/* Never blocks. Returns whether some memory became clean. */
bool stream_caches_poll_locked(struct pool *pool);
void stream_caches_drop_empty_locked(struct pool *pool);
/* These need capture_exclude(), and let go of the lock. */
bool stream_cache_wait_may_unlock(struct pool *pool,
				  struct stream_cache *cache);
CUresult pool_wait_for_users_locked(struct pool *pool, CUcontext context);

/* whole.c: the driver arena. All but the first three let go of the lock. */
struct block *segment_take_locked(struct pool *pool, uint64_t size_bytes);
void segment_note_request_locked(struct pool *pool, uint64_t size_bytes);
/* Notes a free, and says whether to cache the block. */
bool segment_note_free_locked(struct pool *pool, const struct block *block);
CUresult segment_grow_may_unlock(struct pool *pool,
				 const struct pool_request *request,
				 struct block **block);
CUresult segment_new_region_may_unlock(struct pool *pool,
				       const struct pool_request *request,
				       enum region_kind kind,
				       uint64_t size_bytes,
				       struct region **region);
/* Frees a live block by the job's own kind of call. */
CUresult segment_free_to_driver_may_unlock(struct pool *pool,
					   struct block *block,
					   const struct stream_ref *stream);
/* These two need capture_exclude(). The first gives back one allocation. */
uint64_t segment_release_may_unlock(struct pool *pool, bool takes_floor);
void segment_bound_cache_may_unlock(struct pool *pool);
/* Adds one piece, of that size at most. */
bool segment_add_floor_may_unlock(struct pool *pool, uint64_t size_bytes);
/* Forgets all clean memory, which has died with the home context. */
void segment_forget_locked(struct pool *pool);

/* pages.c: the pages of the vmm arena. */
struct page_supply {
	uint64_t new_count;   /* How many pages to create; the rest move. */
	bool may_move_more;   /* If the driver cannot create that many. */
	struct range *spared; /* A clean range to take no page from. */
};

/* A clean range that has a whole page, small ones first; or NULL. */
struct range *pages_find_free_locked(struct pool *pool,
				     const struct range *spared);
/* A hole of at least that size, in a new space if need be; or NULL. */
struct range *pages_find_hole_locked(struct pool *pool, uint64_t size_bytes);
/* Puts pages behind taken holes: all of them, or none. */
CUresult pages_back_locked(struct pool *pool, struct range **holes,
			   size_t hole_count, const struct page_supply *supply);
/* Returns the bytes given back, rounding the request up to pages. */
uint64_t pages_release_locked(struct pool *pool, uint64_t wanted_bytes);
void pages_drop_empty_ranges_locked(struct pool *pool);

/* place.c: where the vmm arena puts a block that no free range fits. */
CUresult placement_take_large_locked(struct pool *pool,
				     const struct pool_request *request,
				     struct stream_cache *cache,
				     struct range **range);
CUresult placement_take_page_locked(struct pool *pool,
				    const struct pool_request *request,
				    struct range **range);

/* claim.c: floor memory of the vmm arena that is not mapped yet. */
/* Claims what it can of a floor that is too large to map at once. */
void reserve_take_locked(struct pool *pool, uint64_t floor_bytes);
uint64_t reserve_release_one_locked(struct pool *pool);

/* tidy.c. The first may let go of the lock. */
void floor_take_may_unlock(struct pool *pool);
/* Maps what the floor lacks after claims were traded for `block`. */
void floor_map_reserve_locked(struct pool *pool, struct range *block);

/* figures.c */
/* Call after a change that may be a peak. */
void metrics_note_locked(struct pool *pool);
uint64_t metrics_free_bytes_locked(const struct pool *pool);
uint64_t metrics_stranded_bytes_locked(const struct pool *pool);
