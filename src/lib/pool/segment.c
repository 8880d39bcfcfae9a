/*
 * The driver arena. A large block is one segment and is never split,
 * so IPC, peers and RDMA see native memory.
 */
#include "pool/segment.h"

#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "driver/capture.h"
#include "driver/mem.h"
#include "pool/block.h"
#include "pool/lookup.h"
#include "pool/metrics.h"
#include "pool/stream_cache.h"

/* A cached segment serves requests that are up to an eighth smaller. */
#define SLACK_DIVISOR 8

/* A size is cached once it has come back this often, each time this soon. */
#define REUSE_COUNT 2
#define REUSE_WINDOW_MS 10000

#define FLOOR_SEGMENT_BYTES (256 * MIB)
#define COLDEST_LOOK_LIMIT 64

static struct size_history *
history_of(struct pool *pool, uint64_t size_bytes)
{
	uint64_t pages = size_bytes / NATIVE_PAGE_BYTES;
	struct size_history *history =
		&pool->segments.histories[(pages + pages / SIZE_HISTORY_COUNT) %
					  SIZE_HISTORY_COUNT];
	if (history->size_bytes != size_bytes)
		*history = (struct size_history){.size_bytes = size_bytes};
	return history;
}

void
segment_note_request_locked(struct pool *pool, uint64_t size_bytes)
{
	struct size_history *history =
		history_of(pool, native_cost_bytes(size_bytes));
	if (history->freed_at_ms == 0)
		return;
	if (clock_now_ms() - history->freed_at_ms > REUSE_WINDOW_MS)
		history->reuse_count = 0;
	else if (history->reuse_count < REUSE_COUNT)
		history->reuse_count++;
	history->freed_at_ms = 0;
}

static uint64_t
floor_of(const struct pool *pool)
{
	return pool->floor.arena == ARENA_DRIVER ? pool_floor_bytes(pool) : 0;
}

bool
segment_note_free_locked(struct pool *pool, const struct block *block)
{
	struct size_history *history =
		history_of(pool, native_cost_bytes(block->requested_bytes));
	history->freed_at_ms = clock_now_ms();
	return (history->reuse_count >= REUSE_COUNT &&
		!pool->segments.is_under_pressure) ||
	       pool->budget->charged_bytes - block->range.size_bytes <
		       floor_of(pool);
}

void
segment_cache_locked(struct pool *pool, struct region *region)
{
	list_append(&pool->segments.cached, &region->link);
	pool->segments.cached_bytes += region->interval.size_bytes;
}

static void
uncache_locked(struct pool *pool, struct region *region)
{
	bins_remove(region->first);
	list_remove(&region->link);
	pool->segments.cached_bytes -= region->interval.size_bytes;
}

struct block *
segment_take_locked(struct pool *pool, uint64_t size_bytes)
{
	size_bytes = native_cost_bytes(size_bytes);
	struct range *range =
		bins_find(&pool->arenas[ARENA_DRIVER].ready.large, size_bytes);
	if (!range ||
	    range->size_bytes > size_bytes + size_bytes / SLACK_DIVISOR)
		return NULL;
	uncache_locked(pool, range->region);
	return block_of(range);
}

static CUresult
allocate_may_unlock(struct pool *pool, enum region_kind kind,
		    uint64_t size_bytes, struct region **out)
{
	struct region *region = calloc(1, sizeof(*region));
	if (!region || !object_pool_reserve(&pool->blocks.records, 1)) {
		free(region);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	region->kind = kind;
	region->arena = ARENA_DRIVER;
	region->interval.size_bytes = size_bytes;
	region->first = heap_add(&pool->blocks.records, region, 0, size_bytes);
	list_init(&region->link);

	CUcontext context = pool->context;
	CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
	pool_begin_transfer(pool);
	if (budget_reserve(pool->budget, size_bytes)) {
		result = native_alloc(context, size_bytes,
				      &region->interval.start);
		if (result != CUDA_SUCCESS)
			budget_commit(pool->budget, size_bytes, 0);
	}
	pool_end_transfer(pool);
	if (result != CUDA_SUCCESS) {
		object_pool_give(&pool->blocks.records, region->first);
		free(region);
		return result;
	}

	budget_commit(pool->budget, size_bytes, size_bytes);
	pool->arenas[ARENA_DRIVER].held_bytes += size_bytes;
	pool->growth_count++;
	region->first->start = region->interval.start;
	lookup_add_locked(pool, region);
	*out = region;
	return CUDA_SUCCESS;
}

/* The region has left the index. The caller credits its memory. */
static void
discard_locked(struct pool *pool, struct region *region)
{
	pool->arenas[ARENA_DRIVER].held_bytes -= region->interval.size_bytes;
	object_pool_give(&pool->blocks.records, region->first);
	free(region);
}

static void
withdraw_locked(struct pool *pool, struct region *region)
{
	/* The driver may give the address to another thread at once. */
	lookup_remove_locked(pool, region);
	if (region->kind == REGION_SEGMENT) {
		uncache_locked(pool, region);
	} else if (region->kind == REGION_CHUNK) {
		bins_remove(region->first);
	} else {
		list_remove(&region->link);
		pool->segments.floor_bytes -= region->interval.size_bytes;
	}
}

static void
restore_locked(struct pool *pool, struct region *region)
{
	struct free_lists *ready = &pool->arenas[ARENA_DRIVER].ready;
	if (region->kind == REGION_SEGMENT) {
		bins_insert(&ready->large, region->first);
		segment_cache_locked(pool, region);
	} else if (region->kind == REGION_CHUNK) {
		bins_insert(&ready->medium, region->first);
	} else {
		list_append(&pool->segments.floor, &region->link);
		pool->segments.floor_bytes += region->interval.size_bytes;
	}
}

static uint64_t
release_may_unlock(struct pool *pool, struct region *region)
{
	uint64_t size_bytes = region->interval.size_bytes;
	CUcontext context = pool->context;
	assert(region->kind == REGION_FLOOR || region->first->bins);
	withdraw_locked(pool, region);
	pool_begin_transfer(pool);
	CUresult result = native_free(context, region->interval.start);
	if (result == CUDA_SUCCESS)
		budget_release(pool->budget, size_bytes);
	pool_end_transfer(pool);

	if (result == CUDA_SUCCESS) {
		discard_locked(pool, region);
		return size_bytes;
	}
	lookup_add_locked(pool, region);
	restore_locked(pool, region);
	return 0;
}

static struct region *
coldest_locked(struct pool *pool)
{
	const struct bins *ready = &pool->arenas[ARENA_DRIVER].ready.large;
	if (ready->count == 0)
		return NULL;
	/* Blocks that are still pending are usually the latest. */
	int look_count = 0;
	LIST_FOR_EACH (link, &pool->segments.cached) {
		struct region *region = CONTAINER_OF(link, struct region, link);
		if (region->first->bins == ready)
			return region;
		if (++look_count == COLDEST_LOOK_LIMIT)
			break;
	}
	return bins_top(ready)->region;
}

static struct region *
last_floor_segment_locked(struct pool *pool)
{
	return list_is_empty(&pool->segments.floor)
		       ? NULL
		       : CONTAINER_OF(pool->segments.floor.prev, struct region,
				      link);
}

struct region *
segment_next_spare_locked(struct pool *pool, bool takes_floor)
{
	struct region *region =
		takes_floor ? last_floor_segment_locked(pool) : NULL;
	if (!region)
		region = coldest_locked(pool);
	return region ? region : chunk_find_empty_locked(pool, ARENA_DRIVER);
}

uint64_t
segment_release_may_unlock(struct pool *pool, bool takes_floor)
{
	struct region *region = segment_next_spare_locked(pool, takes_floor);
	return region ? release_may_unlock(pool, region) : 0;
}

void
segment_forget_locked(struct pool *pool)
{
	for (struct region *region;
	     (region = segment_next_spare_locked(pool, true));) {
		withdraw_locked(pool, region);
		budget_release(pool->budget, region->interval.size_bytes);
		discard_locked(pool, region);
	}
}

/*
 * Releasing may wait for the device. A job expects that of a free and not of an
 * allocation, so this is where the cache is cut back.
 */
void
segment_bound_cache_may_unlock(struct pool *pool)
{
	const struct arena *arena = &pool->arenas[ARENA_DRIVER];
	while (arena->used_bytes + pool->segments.cached_bytes >
	       max_u64(arena->peak_used_bytes / 2 * 3, floor_of(pool))) {
		struct region *region = coldest_locked(pool);
		if (!region || capture_is_under_way() ||
		    !release_may_unlock(pool, region))
			return;
	}
}

static void
release_floor_may_unlock(struct pool *pool, uint64_t size_bytes)
{
	while (pool->segments.floor_bytes > 0 && !capture_is_under_way() &&
	       pool->budget->charged_bytes + size_bytes > floor_of(pool) &&
	       release_may_unlock(pool, last_floor_segment_locked(pool)))
		;
}

/*
 * Whether growing would leave our spare memory in place of the headroom. Where
 * that memory could not help, the driver is asked at once.
 */
static bool
would_crowd_card_locked(struct pool *pool, uint64_t size_bytes)
{
	uint64_t spare_bytes = metrics_usable_bytes_locked(pool);
	uint64_t card_free_bytes;
	if (spare_bytes == 0 ||
	    context_card_free(pool->context, &card_free_bytes) != CUDA_SUCCESS)
		return false;
	stream_caches_note_room_locked(pool, card_free_bytes);
	return card_free_bytes < size_bytes + pool_headroom_bytes(pool) &&
	       card_free_bytes + spare_bytes >= size_bytes;
}

CUresult
segment_new_region_may_unlock(struct pool *pool,
			      const struct pool_request *request,
			      enum region_kind kind, uint64_t size_bytes,
			      struct region **region)
{
	/* A request that cannot fit must not cost the floor. */
	if (size_bytes > pool_allowed_bytes(pool) + pool->segments.floor_bytes)
		return CUDA_ERROR_OUT_OF_MEMORY;
	release_floor_may_unlock(pool, size_bytes);
	if (!request->uses_headroom &&
	    would_crowd_card_locked(pool, size_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	return allocate_may_unlock(pool, kind, size_bytes, region);
}

CUresult
segment_free_to_driver_may_unlock(struct pool *pool, struct block *block,
				  const struct stream_ref *stream)
{
	struct region *region = block->range.region;
	lookup_remove_locked(pool, region);
	pool_unlock_for_driver(pool);
	CUresult result = stream ? driver.mem_free_async(region->interval.start,
							 stream->handle)
				 : driver.mem_free(region->interval.start);
	if (result == CUDA_SUCCESS && !stream)
		budget_release(pool->budget, region->interval.size_bytes);
	pool_relock(pool);

	if (result == CUDA_SUCCESS) {
		block_count_free_locked(pool, block);
		pool->arenas[ARENA_DRIVER].used_bytes -=
			region->interval.size_bytes;
		discard_locked(pool, region);
	} else {
		lookup_add_locked(pool, region);
	}
	return result;
}

bool
segment_add_floor_may_unlock(struct pool *pool, uint64_t size_bytes)
{
	struct region *region;
	if (allocate_may_unlock(pool, REGION_FLOOR,
				min_u64(size_bytes, FLOOR_SEGMENT_BYTES),
				&region) != CUDA_SUCCESS)
		return false;
	restore_locked(pool, region);
	return true;
}

void
pool_set_under_pressure(struct pool *pool, bool is_under_pressure)
{
	pool_lock(pool);
	pool->segments.is_under_pressure = is_under_pressure;
	pool_unlock(pool);
}
