/*
 * The driver arena. A large block is one driver allocation and is never split,
 * so IPC, peers and RDMA see native memory.
 */
#include <stdlib.h>

#include "base/clock.h"
#include "driver/capture.h"
#include "driver/mem.h"
#include "pool/types.h"

/* A cached block serves requests that are up to an eighth smaller. */
#define SLACK_DIVISOR 8

/* A size is cached once it has come back this often, each time this soon. */
#define HABIT_RETURNS 2
#define HABIT_WINDOW_MS 10000

#define BALLAST_PIECE_BYTES (256 * MIB)

static struct habit *
habit_of(struct pool *pool, uint64_t size_bytes)
{
	uint64_t pages = size_bytes / NATIVE_PAGE_BYTES;
	struct habit *habit =
		&pool->habits[(pages + pages / HABIT_COUNT) % HABIT_COUNT];
	if (habit->size_bytes != size_bytes)
		*habit = (struct habit){.size_bytes = size_bytes};
	return habit;
}

void
whole_note_request_locked(struct pool *pool, uint64_t size_bytes)
{
	struct habit *habit = habit_of(pool, native_cost_bytes(size_bytes));
	if (habit->freed_at_ms == 0)
		return;
	if (clock_now_ms() - habit->freed_at_ms > HABIT_WINDOW_MS)
		habit->returns = 0;
	else if (habit->returns < HABIT_RETURNS)
		habit->returns++;
	habit->freed_at_ms = 0;
}

static uint64_t
floor_of(const struct pool *pool)
{
	return pool->floor_arena == ARENA_DRIVER ? pool_floor_bytes(pool) : 0;
}

bool
whole_note_free_locked(struct pool *pool, const struct block *block)
{
	struct habit *habit =
		habit_of(pool, native_cost_bytes(block->requested_bytes));
	habit->freed_at_ms = clock_now_ms();
	return (habit->returns >= HABIT_RETURNS && !pool->is_pressed) ||
	       pool->budget->charged_bytes - block->range.size_bytes <
		       floor_of(pool);
}

static void
uncache_locked(struct pool *pool, struct region *region)
{
	bins_remove(region->first);
	list_remove(&region->link);
	pool->cached_bytes -= region->span.size_bytes;
}

struct block *
whole_take_locked(struct pool *pool, uint64_t size_bytes)
{
	size_bytes = native_cost_bytes(size_bytes);
	struct range *range =
		bins_find(&pool->arenas[ARENA_DRIVER].clean.large, size_bytes);
	if (!range ||
	    range->size_bytes > size_bytes + size_bytes / SLACK_DIVISOR)
		return NULL;
	uncache_locked(pool, range->region);
	return block_of(range);
}

static struct interval_set *
spans_of(struct pool *pool, const struct region *region)
{
	return region->kind == REGION_CHUNK ? &pool->chunks : &pool->regions;
}

static CUresult
allocate_locked(struct pool *pool, enum region_kind kind, uint64_t size_bytes,
		struct region **out)
{
	struct region *region = calloc(1, sizeof(*region));
	if (!region || !object_pool_reserve(&pool->records, 1) ||
	    !budget_reserve(pool->budget, size_bytes)) {
		free(region);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	region->kind = kind;
	region->span.size_bytes = size_bytes;
	region->first = heap_add(&pool->records, region, 0, size_bytes);
	list_init(&region->link);

	CUcontext home = pool->home;
	pool_step_out_locked(pool);
	CUresult result = native_alloc(home, size_bytes, &region->span.start);
	pool_step_in(pool);
	if (result != CUDA_SUCCESS) {
		budget_settle(pool->budget, size_bytes, 0);
		object_pool_give(&pool->records, region->first);
		free(region);
		return result;
	}

	budget_settle(pool->budget, size_bytes, size_bytes);
	pool->arenas[ARENA_DRIVER].held_bytes += size_bytes;
	pool->growth_count++;
	region->first->start = region->span.start;
	interval_set_insert(spans_of(pool, region), &region->span);
	*out = region;
	return CUDA_SUCCESS;
}

/* The region has left its spans, and the driver no longer has its memory. */
static void
discard_locked(struct pool *pool, struct region *region)
{
	if (region->kind == REGION_CHUNK)
		pool->chunk_bytes -= region->span.size_bytes;
	pool->arenas[ARENA_DRIVER].held_bytes -= region->span.size_bytes;
	budget_credit(pool->budget, region->span.size_bytes);
	object_pool_give(&pool->records, region->first);
	free(region);
}

static void
withdraw_locked(struct pool *pool, struct region *region)
{
	/* The driver may give the address to another thread at once. */
	interval_set_remove(spans_of(pool, region), &region->span);
	if (region->kind == REGION_WHOLE) {
		uncache_locked(pool, region);
	} else if (region->kind == REGION_CHUNK) {
		bins_remove(region->first);
	} else {
		list_remove(&region->link);
		pool->ballast_bytes -= region->span.size_bytes;
	}
}

static void
shelve_locked(struct pool *pool, struct region *region)
{
	struct shelf *clean = &pool->arenas[ARENA_DRIVER].clean;
	if (region->kind == REGION_WHOLE) {
		bins_insert(&clean->large, region->first);
		list_append(&pool->cached, &region->link);
		pool->cached_bytes += region->span.size_bytes;
	} else if (region->kind == REGION_CHUNK) {
		bins_insert(&clean->shared, region->first);
	} else {
		list_append(&pool->ballast, &region->link);
		pool->ballast_bytes += region->span.size_bytes;
	}
}

static uint64_t
release_locked(struct pool *pool, struct region *region)
{
	uint64_t size_bytes = region->span.size_bytes;
	CUcontext home = pool->home;
	withdraw_locked(pool, region);
	pool->releases_begun++;
	pool_step_out_locked(pool);
	CUresult result = native_free(home, region->span.start);
	pool_step_in(pool);
	pool->releases_ended++;

	if (result == CUDA_SUCCESS) {
		discard_locked(pool, region);
		return size_bytes;
	}
	interval_set_insert(spans_of(pool, region), &region->span);
	shelve_locked(pool, region);
	return 0;
}

static struct region *
coldest_locked(struct pool *pool)
{
	const struct bins *clean = &pool->arenas[ARENA_DRIVER].clean.large;
	if (clean->count == 0)
		return NULL;
	/* Blocks that are not clean yet are the latest, so this is short. */
	LIST_FOR_EACH (link, &pool->cached) {
		struct region *region = CONTAINER_OF(link, struct region, link);
		if (region->first->bins == clean)
			return region;
	}
	return NULL;
}

static struct region *
last_ballast_locked(struct pool *pool)
{
	return list_is_empty(&pool->ballast)
		       ? NULL
		       : CONTAINER_OF(pool->ballast.prev, struct region, link);
}

static struct region *
next_spare_locked(struct pool *pool, bool takes_ballast)
{
	struct region *region =
		takes_ballast ? last_ballast_locked(pool) : NULL;
	if (!region)
		region = coldest_locked(pool);
	return region ? region : chunk_find_empty_locked(pool, ARENA_DRIVER);
}

uint64_t
whole_release_locked(struct pool *pool, bool takes_ballast)
{
	struct region *region = next_spare_locked(pool, takes_ballast);
	return region ? release_locked(pool, region) : 0;
}

void
whole_forget_locked(struct pool *pool)
{
	for (struct region *region; (region = next_spare_locked(pool, true));) {
		withdraw_locked(pool, region);
		discard_locked(pool, region);
	}
}

/*
 * Releasing waits for the device. A job expects that of a free and not of an
 * allocation, so this is where the cache is cut back.
 */
void
whole_bound_cache_locked(struct pool *pool)
{
	const struct arena *arena = &pool->arenas[ARENA_DRIVER];
	while (arena->used_bytes + pool->cached_bytes >
	       max_u64(arena->peak_used_bytes / 2 * 3, floor_of(pool))) {
		struct region *region = coldest_locked(pool);
		if (!region || !release_locked(pool, region))
			return;
	}
}

static void
shed_ballast_locked(struct pool *pool, uint64_t size_bytes)
{
	if (pool->ballast_bytes == 0 || !capture_exclude())
		return;
	while (pool->ballast_bytes > 0 &&
	       pool->budget->charged_bytes + size_bytes > floor_of(pool) &&
	       release_locked(pool, last_ballast_locked(pool)))
		;
	capture_allow();
}

/* Whether growing would leave our spare memory in place of the headroom. */
static bool
would_crowd_card_locked(struct pool *pool, uint64_t size_bytes)
{
	uint64_t card_free_bytes;
	return figures_free_bytes_locked(pool) >
		       figures_stranded_bytes_locked(pool) &&
	       context_card_free(pool->home, &card_free_bytes) ==
		       CUDA_SUCCESS &&
	       card_free_bytes < size_bytes + pool_headroom_bytes(pool);
}

CUresult
whole_new_region_locked(struct pool *pool, const struct pool_request *request,
			enum region_kind kind, uint64_t size_bytes,
			struct region **region)
{
	/* A request that cannot fit must not cost the floor. */
	if (size_bytes > budget_room_bytes(pool->budget) + pool->ballast_bytes)
		return CUDA_ERROR_OUT_OF_MEMORY;
	shed_ballast_locked(pool, size_bytes);
	if (!request->is_last_try && would_crowd_card_locked(pool, size_bytes))
		return CUDA_ERROR_OUT_OF_MEMORY;
	return allocate_locked(pool, kind, size_bytes, region);
}

CUresult
whole_grow_locked(struct pool *pool, const struct pool_request *request,
		  struct block **block)
{
	struct region *region;
	CUresult result = whole_new_region_locked(
		pool, request, REGION_WHOLE,
		native_cost_bytes(request->size_bytes), &region);
	if (result == CUDA_SUCCESS)
		*block = block_of(region->first);
	return result;
}

CUresult
whole_hand_back_locked(struct pool *pool, struct block *block,
		       const struct place *order)
{
	struct region *region = block->range.region;
	interval_set_remove(&pool->regions, &region->span);
	pool_step_out_locked(pool);
	CUresult result =
		order ? driver.mem_free_async(region->span.start, order->stream)
		      : driver.mem_free(region->span.start);
	pool_step_in(pool);

	if (result == CUDA_SUCCESS) {
		pool_count_out_locked(pool, block);
		pool->arenas[ARENA_DRIVER].used_bytes -=
			region->span.size_bytes;
		discard_locked(pool, region);
	} else {
		interval_set_insert(&pool->regions, &region->span);
	}
	return result;
}

bool
whole_add_ballast_locked(struct pool *pool, uint64_t size_bytes)
{
	struct region *region;
	if (allocate_locked(pool, REGION_BALLAST,
			    min_u64(size_bytes, BALLAST_PIECE_BYTES),
			    &region) != CUDA_SUCCESS)
		return false;
	shelve_locked(pool, region);
	return true;
}
