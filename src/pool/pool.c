/* Allocating and freeing: the paths that every request takes. */
#include <stdlib.h>

#include "base/clock.h"
#include "driver/capture.h"
#include "pool/internal.h"

static void
arena_init(struct arena *arena, uint64_t page_bytes, uint64_t chunk_bytes)
{
	shelf_init(&arena->clean, page_bytes);
	for (int i = 0; i < SLOT_CLASSES; i++)
		list_init(&arena->open_slabs[i]);
	arena->chunk_bytes = chunk_bytes;
}

struct pool *
pool_create(int device, struct budget *budget, bool defers_frees)
{
	struct pool *pool = calloc(1, sizeof(*pool));
	if (!pool)
		return NULL;
	store_init(&pool->records, sizeof(struct block));
	pool->device = device;
	pool->budget = budget;
	pool->defers_frees = defers_frees;
	pool->walk_credit = VISIT_CREDIT_LIMIT;
	list_init(&pool->lanes);
	list_init(&pool->cached);
	list_init(&pool->ballast);
	list_init(&pool->spaces);
	for (int i = 0; i < ARENA_COUNT; i++)
		arena_init(&pool->arenas[i], 0, 2 * MIB);
	return pool;
}

void
pool_destroy(struct pool *pool)
{
	lanes_drop_empty_locked(pool);
	pages_drop_empty_spaces_locked(pool);
	fence_destroy(&pool->idle_fence);
	vmm_close(&pool->vmm);
	hash_clear(&pool->pins);
	hash_clear(&pool->live);
	hash_clear(&pool->lanes_by_place);
	store_destroy(&pool->records);
	free(pool->peers);
	free(pool);
}

const char *
pool_open_vmm(struct pool *pool, uint64_t least_page_bytes)
{
	const char *obstacle =
		vmm_open(&pool->vmm, pool->device, least_page_bytes);
	if (obstacle) {
		vmm_close(&pool->vmm);
		return obstacle;
	}
	uint64_t page_bytes = pool->vmm.page_bytes;
	arena_init(&pool->arenas[ARENA_VMM], page_bytes, page_bytes);
	bins_init(&pool->holes, page_bytes, false);
	return NULL;
}

void
pool_mirror_to(struct pool *pool, struct state_counters *counters)
{
	pool->mirror = counters;
}

void
pool_set_floor(struct pool *pool, enum arena_kind arena, uint64_t bytes)
{
	pool->floor_arena = arena;
	pool->floor_bytes = round_down(bytes, pool->arenas[arena].chunk_bytes);
	pool->has_floor_to_take = pool->floor_bytes > 0;
}

void
pool_describe(const struct block *block, struct pool_block *out)
{
	*out = (struct pool_block){
		.address = block->range.start,
		.size_bytes = block->requested_bytes,
		.serial = block->range.stamp,
		.arena = block->arena,
		.is_native = block->arena == ARENA_DRIVER &&
			     block->tier == TIER_LARGE,
		.is_ordered = block->is_ordered,
	};
}

/*
 * On vmm a medium block joins the large ones, where it fills the slivers that
 * they leave. In chunks, blocks of 0.7 MiB would waste a third of each page.
 */
static enum tier
tier_of(enum arena_kind arena, uint64_t size_bytes)
{
	if (size_bytes < SLOT_LIMIT_BYTES)
		return TIER_SLOT;
	return arena == ARENA_DRIVER && size_bytes <= SHARED_LIMIT_BYTES
		       ? TIER_SHARED
		       : TIER_LARGE;
}

static struct bins *
bins_of(struct shelf *shelf, enum tier tier)
{
	return tier == TIER_LARGE ? &shelf->large : &shelf->shared;
}

/*
 * A block goes beside the older of the range's live neighbours. That one is the
 * likelier to stay, so the rest of the range can merge when the other is freed.
 */
static uint64_t
start_within(const struct range *range, uint64_t size_bytes)
{
	const struct range *below = range->below;
	const struct range *above = range->above;
	bool goes_high = above && !above->bins &&
			 (!below || below->bins || above->stamp < below->stamp);
	return range->start + (goes_high ? range->size_bytes - size_bytes : 0);
}

/* Serves a request from free memory, with no driver call. */
static struct block *
take_locked(struct pool *pool, enum arena_kind arena, struct lane *lane,
	    uint64_t size_bytes)
{
	enum tier tier = tier_of(arena, size_bytes);
	if (tier == TIER_SLOT)
		return slab_take_locked(pool, arena, lane, size_bytes);
	if (tier == TIER_LARGE && arena == ARENA_DRIVER)
		return whole_take_locked(pool, size_bytes);

	size_bytes = round_up(size_bytes, HEAP_UNIT_BYTES);
	struct range *best =
		lane ? bins_find(bins_of(&lane->shelves[arena], tier),
				 size_bytes)
		     : NULL;
	if (!best || best->size_bytes != size_bytes) {
		struct range *clean = bins_find(
			bins_of(&pool->arenas[arena].clean, tier), size_bytes);
		if (clean && (!best || clean->size_bytes < best->size_bytes))
			best = clean;
	}
	if (!best)
		return NULL;
	return block_of(heap_carve(&pool->records, best,
				   start_within(best, size_bytes), size_bytes));
}

static struct lane *
own_lane_locked(struct pool *pool, const struct pool_request *request)
{
	return request->place.stream ? lane_find_locked(pool, &request->place)
				     : NULL;
}

static CUresult
take_slowly_locked(struct pool *pool, const struct pool_request *request,
		   struct block **block)
{
	enum arena_kind arena = request->arena;
	uint64_t size_bytes = request->size_bytes;
	figures_note_locked(pool);

	/* A lane may go whenever lanes are polled or the lock is let go. */
	if (lanes_poll_locked(pool)) {
		*block =
			take_locked(pool, arena, own_lane_locked(pool, request),
				    size_bytes);
		if (*block)
			return CUDA_SUCCESS;
	}

	if (tier_of(arena, size_bytes) != TIER_LARGE) {
		CUresult result = chunk_add_locked(pool, request);
		if (result != CUDA_SUCCESS)
			return result;
		if (store_reserve(&pool->records, RECORDS_PER_STEP))
			*block = take_locked(pool, arena, NULL, size_bytes);
		return *block ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
	}
	if (arena == ARENA_DRIVER)
		return whole_grow_locked(pool, request, block);

	struct range *range;
	CUresult result = place_large_locked(
		pool, request, own_lane_locked(pool, request), &range);
	if (result == CUDA_SUCCESS)
		*block = block_of(range);
	return result;
}

/* Smaller changes are added up until they could move the index visibly. */
static bool
may_move_index(struct pool *pool, uint64_t size_bytes)
{
	pool->unnoted_bytes += size_bytes;
	return pool->unnoted_bytes >= pool->note_after_bytes;
}

static bool
may_set_peak(struct pool *pool, uint64_t size_bytes)
{
	const struct pool_figures *figures = &pool->figures;
	return may_move_index(pool, size_bytes) ||
	       figures->now.live_bytes > figures->at_peak_held.live_bytes ||
	       pool->budget->held_bytes > figures->at_peak_held.held_bytes;
}

static uint64_t
count_alloc_locked(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	struct pool_figures *figures = &pool->figures;
	usage_add(&figures->usage, origin, size_bytes);
	figures->allocations++;
	figures->now.live_bytes += size_bytes;
	figures->peak_live_bytes =
		max_u64(figures->peak_live_bytes, figures->now.live_bytes);
	if (may_set_peak(pool, size_bytes))
		figures_note_locked(pool);
	return figures->allocations;
}

static void
count_free_locked(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	usage_remove(&pool->figures.usage, origin, size_bytes);
	pool->figures.now.live_bytes -= size_bytes;
	pool->figures.frees++;
}

static void
count_in_chunk_locked(struct pool *pool, struct block *block, bool is_live)
{
	struct region *chunk = block->range.region;
	if (block->tier == TIER_SLOT) {
		const struct slab *slab = block->range.region;
		chunk = slab->chunk;
	}

	if (is_live) {
		pool->chunk_used_bytes += block->range.size_bytes;
		if (chunk->live_count++ == 0)
			pool->busy_chunk_bytes += chunk->span.size_bytes;
	} else {
		pool->chunk_used_bytes -= block->range.size_bytes;
		if (--chunk->live_count == 0)
			pool->busy_chunk_bytes -= chunk->span.size_bytes;
	}
}

static void
hand_out_locked(struct pool *pool, struct block *block,
		const struct pool_request *request)
{
	struct arena *arena = &pool->arenas[request->arena];
	uint64_t size_bytes = block->range.size_bytes;
	block->requested_bytes = request->size_bytes;
	block->arena = (uint8_t)request->arena;
	block->tier = (uint8_t)tier_of(request->arena, request->size_bytes);
	block->is_ordered = request->place.stream != NULL;
	block->is_exported = false;
	block->is_pinned = false;
	block->origin = request->origin;
	hash_insert(&pool->live, &block->link, block->range.start);

	arena->used_bytes += size_bytes;
	arena->peak_used_bytes =
		max_u64(arena->peak_used_bytes, arena->used_bytes);
	if (block->tier != TIER_LARGE)
		count_in_chunk_locked(pool, block, true);

	if (block->is_ordered) {
		struct pool_ordered_use *use = &pool->ordered;
		use->used_bytes += request->size_bytes;
		use->peak_used_bytes =
			max_u64(use->peak_used_bytes, use->used_bytes);
		use->peak_reserved_bytes =
			max_u64(use->peak_reserved_bytes,
				arena->held_bytes - pool->plain_vmm_bytes);
	} else if (request->arena == ARENA_VMM) {
		pool->plain_vmm_bytes += size_bytes;
	}
	block->range.stamp =
		count_alloc_locked(pool, request->origin, request->size_bytes);
}

static CUresult
alloc_locked(struct pool *pool, const struct pool_request *request,
	     struct pool_block *out)
{
	if (!pool->home)
		pool->home = request->place.context;
	if (!request->place.stream && request->place.context != pool->home)
		return POOL_NOT_MINE;
	if (request->size_bytes > pool->budget->cap_bytes ||
	    request->size_bytes >= HEAP_LIMIT_BYTES / 2)
		return CUDA_ERROR_OUT_OF_MEMORY;

	uint64_t growth_count = pool->growth_count;
	if (pool->has_floor_to_take)
		tidy_take_floor_locked(pool);
	if (!store_reserve(&pool->records, RECORDS_PER_STEP))
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (request->arena == ARENA_DRIVER && !request->is_retry &&
	    tier_of(request->arena, request->size_bytes) == TIER_LARGE)
		whole_note_request_locked(pool, request->size_bytes);

	struct block *block = take_locked(pool, request->arena,
					  own_lane_locked(pool, request),
					  request->size_bytes);
	if (!block) {
		CUresult result = take_slowly_locked(pool, request, &block);
		if (result != CUDA_SUCCESS)
			return result;
	}
	if (growth_count == pool->growth_count)
		pool->figures.hits++;
	hand_out_locked(pool, block, request);
	pool_describe(block, out);
	return CUDA_SUCCESS;
}

CUresult
pool_alloc(struct pool *pool, const struct pool_request *request,
	   struct pool_block *block)
{
	pool_lock(pool);
	pool->activity++;
	CUresult result = alloc_locked(pool, request, block);
	pool_unlock(pool);
	return result;
}

void
pool_count_out_locked(struct pool *pool, struct block *block)
{
	pool->activity++;
	if (block->is_ordered)
		pool->ordered.used_bytes -= block->requested_bytes;
	else if (block->arena == ARENA_VMM)
		pool->plain_vmm_bytes -= block->range.size_bytes;
	count_free_locked(pool, block->origin, block->requested_bytes);
}

/*
 * A clean sliver beside a stream's free range would keep that stream's next
 * block away from its neighbour, and so be stranded. It goes behind the fence
 * too. A long clean run stays, since other streams may need it at once.
 */
static struct range *
with_slivers_locked(struct pool *pool, struct block *block)
{
	const struct bins *clean = &pool->arenas[ARENA_VMM].clean.large;
	return heap_widen(&pool->records, &block->range, clean,
			  block->range.size_bytes + 2 * MIB);
}

void
pool_shelve_locked(struct pool *pool, struct block *block, struct lane *lane)
{
	pool->arenas[block->arena].used_bytes -= block->range.size_bytes;
	if (block->tier != TIER_LARGE)
		count_in_chunk_locked(pool, block, false);
	if (block->tier == TIER_SLOT) {
		slab_put_locked(pool, block, lane);
		return;
	}

	if (block->arena == ARENA_DRIVER && block->tier == TIER_LARGE) {
		struct region *region = block->range.region;
		list_append(&pool->cached, &region->link);
		pool->cached_bytes += block->range.size_bytes;
	}
	struct shelf *shelf = lane ? &lane->shelves[block->arena]
				   : &pool->arenas[block->arena].clean;
	bool is_notable = may_move_index(pool, block->range.size_bytes);
	struct bins *bins = bins_of(shelf, block->tier);
	struct range *range = lane && lane->place.stream
				      ? with_slivers_locked(pool, block)
				      : &block->range;
	heap_free(&pool->records, range, bins, lane ? lane->stamp : 0);
	if (is_notable)
		figures_note_locked(pool);
}

void
pool_put_locked(struct pool *pool, struct block *block, struct lane *lane)
{
	pool_count_out_locked(pool, block);
	pool_shelve_locked(pool, block, lane);
}

static CUresult
free_behind_locked(struct pool *pool, struct block *block,
		   const struct place *place)
{
	struct lane *lane;
	CUresult result = lane_open_locked(pool, place, &lane);
	if (result == CUDA_SUCCESS)
		pool_put_locked(pool, block, lane);
	return result;
}

static CUresult
free_after_wait_locked(struct pool *pool, struct block *block, bool is_whole,
		       const struct place *whole_context)
{
	/* The driver's own free waits, but perhaps not for peers. */
	bool goes_back = is_whole && !whole_note_free_locked(pool, block);
	if (goes_back && pool->peer_count == 0)
		return whole_hand_back_locked(pool, block, NULL);

	/* Only the driver can wait for the device during a capture. */
	if (!capture_exclude())
		return is_whole
			       ? whole_hand_back_locked(pool, block, NULL)
			       : free_behind_locked(pool, block, whole_context);

	CUresult result = pool_wait_for_users_locked(pool, pool->home);
	if (result == CUDA_SUCCESS && goes_back) {
		result = whole_hand_back_locked(pool, block, NULL);
	} else if (result == CUDA_SUCCESS) {
		pool_put_locked(pool, block, NULL);
		if (is_whole)
			whole_bound_cache_locked(pool);
	}
	capture_allow();
	return result;
}

/* Frees as cuMemFree does. This may let go of the lock. */
static CUresult
free_plainly_locked(struct pool *pool, struct block *block, bool is_whole)
{
	/* With no context left there is no work to wait for. */
	if (!pool->home) {
		pool_put_locked(pool, block, NULL);
		return CUDA_SUCCESS;
	}

	struct place whole_context = {pool->home, pool->device, NULL, 0};
	if (pool->defers_frees && pool->peer_count == 0 &&
	    fence_covers_contexts())
		return free_behind_locked(pool, block, &whole_context);

	uint64_t began_us = clock_now_us();
	CUresult result =
		free_after_wait_locked(pool, block, is_whole, &whole_context);
	pool->figures.free_wait_us += clock_now_us() - began_us;
	return result;
}

static CUresult
free_locked(struct pool *pool, uint64_t address, const struct place *order,
	    struct pool_block *out)
{
	struct hash_link *link = hash_find(&pool->live, address);
	if (!link)
		return pool_owns_locked(pool, address)
			       ? CUDA_ERROR_INVALID_VALUE
			       : POOL_NOT_MINE;

	struct block *block = CONTAINER_OF(link, struct block, link);
	pool_describe(block, out);
	pool->activity++;
	hash_remove(&pool->live, link);

	CUresult result;
	if (block->is_pinned)
		result = pin_keep_locked(pool, block, order);
	else if (block->is_exported)
		result = whole_hand_back_locked(pool, block, order);
	else if (order)
		result = free_behind_locked(pool, block, order);
	else
		result = free_plainly_locked(pool, block, out->is_native);
	if (result != CUDA_SUCCESS)
		hash_insert(&pool->live, link, address);
	return result;
}

CUresult
pool_free(struct pool *pool, uint64_t address, const struct place *order,
	  struct pool_block *block)
{
	pool_lock(pool);
	CUresult result = free_locked(pool, address, order, block);
	pool_unlock(pool);
	return result;
}

uint64_t
pool_count_alloc(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	pool_lock(pool);
	pool->activity++;
	uint64_t serial = count_alloc_locked(pool, origin, size_bytes);
	pool_unlock(pool);
	return serial;
}

void
pool_count_free(struct pool *pool, struct origin origin, uint64_t size_bytes)
{
	pool_lock(pool);
	pool->activity++;
	count_free_locked(pool, origin, size_bytes);
	pool_unlock(pool);
}
