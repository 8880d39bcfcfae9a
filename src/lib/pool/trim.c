/*
 * The idle pass: give back what is above the floor, take what is missing from
 * it, and move the free pages that remain into one run. It goes in short steps,
 * and stops as soon as the job calls.
 */
#include "base/clock.h"
#include "base/message.h"
#include "driver/capture.h"
#include "pool/types.h"

/* Under a millisecond at the slowest published cost of mapping. */
#define STEP_BYTES (8 * MIB)

/* How long an idle device may take to pass a fence. */
#define IDLE_POLLS 20
#define IDLE_POLL_US 100

/* Pages move only if that adds a fiftieth to the largest run. */
#define WORTH_DIVISOR 50

struct pass {
	struct pool *pool;
	const struct pool_pass *pass; /* NULL when nothing may interrupt. */
	uint64_t activity;
	bool ignores_activity;
	bool has_changed;
	bool is_stopped;
};

/* Lets others in between two steps. False if the pass must stop. */
static bool
pass_yield_may_unlock(struct pass *pass_)
{
	struct pool *pool = pass_->pool;
	pass_->has_changed = true;
	if (!pass_->pass)
		return true;

	pool_unlock_for_driver(pool);
	lock_give_way(&pool->lock);
	pool_relock(pool);
	pass_->is_stopped = (pool->activity != pass_->activity &&
			     !pass_->ignores_activity) ||
			    *pass_->pass->interruptions > 0 ||
			    capture_is_under_way();
	return !pass_->is_stopped;
}

static uint64_t
floor_deficit_bytes(const struct pool *pool)
{
	if (pool->has_floor_to_take)
		return 0;
	return round_down(sub_saturating(pool_floor_bytes(pool),
					 pool->budget->charged_bytes),
			  pool->arenas[pool->floor_arena].chunk_bytes);
}

/* As much of the floor's deficit as the card can spare. */
static uint64_t
floor_refill_bytes(const struct pool *pool)
{
	uint64_t deficit_bytes = floor_deficit_bytes(pool);
	uint64_t card_free_bytes;
	if (deficit_bytes == 0 || !pool->context ||
	    context_card_free(pool->context, &card_free_bytes) != CUDA_SUCCESS)
		return 0;
	return min_u64(deficit_bytes,
		       round_down(sub_saturating(card_free_bytes,
						 pool_headroom_bytes(pool)),
				  pool->arenas[pool->floor_arena].chunk_bytes));
}

/* Whether the device and its peers go idle. This lets go of the lock. */
static bool
poll_users_locked(struct pool *pool)
{
	bool is_idle = true;
	for (size_t i = 0; is_idle && i <= pool->peer_count; i++) {
		CUcontext context = i == 0 ? pool->context : pool->peers[i - 1];
		pool_unlock_for_driver(pool);
		is_idle =
			!context ||
			fence_poll_context(context, IDLE_POLLS * IDLE_POLL_US);
		pool_relock(pool);
	}
	return is_idle;
}

/*
 * The driver's free waits for the device, with captures locked out. The work
 * that it waits for may itself be waiting for the job's next call.
 */
static bool
may_free_locked(struct pass *pass_)
{
	struct pool *pool = pass_->pool;
	return pass_->pass->may_wait ||
	       ((pool->cached_bytes + pool->floor_segment_bytes > 0 ||
		 chunk_find_empty_locked(pool, ARENA_DRIVER)) &&
		poll_users_locked(pool));
}

static void
give_back_locked(struct pass *pass_, uint64_t floor_bytes)
{
	/* Cached blocks always go: ballast holds a floor in one piece. */
	struct pool *pool = pass_->pool;
	while ((!pass_->ignores_activity ||
		pool->budget->charged_bytes > floor_bytes) &&
	       may_free_locked(pass_) &&
	       segment_release_may_unlock(pool, pool->budget->charged_bytes >
							floor_bytes))
		if (!pass_yield_may_unlock(pass_))
			return;

	uint64_t page_bytes = pool->vmm.page_bytes;
	if (pool->floor_arena != ARENA_VMM)
		floor_bytes = 0;
	for (;;) {
		uint64_t surplus_bytes = sub_saturating(
			pool->budget->charged_bytes, floor_bytes);
		if (!pages_release_locked(
			    pool, min_u64(round_down(surplus_bytes, page_bytes),
					  max_u64(STEP_BYTES, page_bytes))) ||
		    !pass_yield_may_unlock(pass_))
			return;
	}
}

static struct range *
largest_in(const struct bins *bins)
{
	struct range *largest = bins_top(bins);
	for (struct range *range = largest; range; range = range->next)
		if (range->size_bytes > largest->size_bytes)
			largest = range;
	return largest;
}

/* Extends `run`, or starts one, over a hole. False if it was cut short. */
static bool
compact_fill_hole_may_unlock(struct pass *pass_, struct range *run,
			     struct range *hole, uint64_t new_bytes,
			     uint64_t moved_bytes)
{
	struct pool *pool = pass_->pool;
	uint64_t page_bytes = pool->vmm.page_bytes;
	for (uint64_t left_bytes = new_bytes + moved_bytes; left_bytes > 0;) {
		/* The run may have met a free range, which ends the hole. */
		if (!hole || hole->bins != &pool->unmapped ||
		    !object_pool_reserve(&pool->records, 2 * RECORDS_PER_STEP))
			return false;
		uint64_t step_bytes =
			pass_->pass ? min_u64(left_bytes,
					      max_u64(STEP_BYTES, page_bytes))
				    : left_bytes;
		struct page_supply supply = {
			.new_count =
				min_u64(step_bytes, new_bytes) / page_bytes,
			.spared = run,
		};
		struct range *piece = heap_carve(&pool->records, hole,
						 hole->start, step_bytes);
		if (pages_back_locked(pool, &piece, 1, &supply) !=
		    CUDA_SUCCESS) {
			heap_free(&pool->records, piece, &pool->unmapped, 0);
			return false;
		}
		run = heap_free(&pool->records, piece,
				&pool->arenas[ARENA_VMM].ready.large, 0);
		hole = run->above;
		new_bytes -= supply.new_count * page_bytes;
		left_bytes -= step_bytes;
		if (!pass_yield_may_unlock(pass_))
			return false;
	}
	return true;
}

/* Where addresses are short, a floor comes in as many runs as it must. */
static void
compact_map_runs_may_unlock(struct pass *pass_, uint64_t new_bytes)
{
	struct pool *pool = pass_->pool;
	for (uint64_t run_bytes = new_bytes; run_bytes > 0;) {
		struct range *hole = pages_find_hole_locked(pool, run_bytes);
		if (!hole) {
			run_bytes =
				round_down(run_bytes / 2, pool->vmm.page_bytes);
			continue;
		}
		if (!compact_fill_hole_may_unlock(pass_, NULL, hole, run_bytes,
						  0))
			return;
		new_bytes -= run_bytes;
		run_bytes = min_u64(run_bytes, new_bytes);
	}
}

/* Makes one run of `new_bytes` of new pages and the scattered free ones. */
static void
compact_pages_may_unlock(struct pass *pass_, uint64_t new_bytes)
{
	struct pool *pool = pass_->pool;
	struct bins *ready = &pool->arenas[ARENA_VMM].ready.large;
	struct range *run = largest_in(ready);
	uint64_t run_bytes = run ? bins_releasable_bytes(ready, run) : 0;
	uint64_t moved_bytes = ready->releasable_bytes - run_bytes;
	if (moved_bytes <= run_bytes / WORTH_DIVISOR)
		moved_bytes = 0;
	if (new_bytes + moved_bytes == 0)
		return;

	struct range *hole = run ? run->above : NULL;
	if (!hole || hole->bins != &pool->unmapped ||
	    hole->size_bytes < new_bytes + moved_bytes) {
		/*
		 * A new run starts in the largest hole. So that is where a pass
		 * that was cut short finds its run again, instead of starting
		 * over.
		 */
		hole = largest_in(&pool->unmapped);
		run = hole && hole->below && hole->below->bins == ready
			      ? hole->below
			      : NULL;
		moved_bytes = ready->releasable_bytes -
			      (run ? bins_releasable_bytes(ready, run) : 0);
		if (!hole || hole->size_bytes < new_bytes + moved_bytes) {
			run = NULL;
			moved_bytes = ready->releasable_bytes;
			hole = pages_find_hole_locked(pool,
						      new_bytes + moved_bytes);
		}
	}
	if (hole)
		compact_fill_hole_may_unlock(pass_, run, hole, new_bytes,
					     moved_bytes);
	else
		compact_map_runs_may_unlock(pass_, new_bytes);
}

static void
floor_refill_may_unlock(struct pass *pass_)
{
	struct pool *pool = pass_->pool;
	if (pool->floor_arena == ARENA_VMM) {
		do
			compact_pages_may_unlock(pass_,
						 floor_refill_bytes(pool));
		while (pass_->pass && !pass_->is_stopped &&
		       floor_deficit_bytes(pool) == 0 &&
		       reserve_release_one_locked(pool) &&
		       pass_yield_may_unlock(pass_));
		return;
	}
	for (uint64_t bytes; (bytes = floor_refill_bytes(pool)) > 0;)
		if (!segment_add_floor_may_unlock(pool, bytes) ||
		    !pass_yield_may_unlock(pass_))
			return;
}

void
floor_take_may_unlock(struct pool *pool)
{
	pool->has_floor_to_take = false;
	if (pool->floor_arena == ARENA_VMM)
		reserve_take_locked(pool, floor_refill_bytes(pool));
	floor_refill_may_unlock(&(struct pass){.pool = pool});
	uint64_t deficit_bytes = floor_deficit_bytes(pool);
	if (deficit_bytes > pool_headroom_bytes(pool) +
				    pool->arenas[pool->floor_arena].chunk_bytes)
		message(LEVEL_WARN,
			"device %d could give only %s of the %s floor; the pool takes the rest when it can",
			pool->device,
			units_bytes(pool->floor_bytes - deficit_bytes).text,
			units_bytes(pool->floor_bytes).text);
}

void
floor_map_reserve_locked(struct pool *pool, struct range *block)
{
	/* The rest of a traded claim goes just above the block that needed it.
	 */
	uint64_t new_bytes = floor_refill_bytes(pool);
	struct range *run = block->above;
	if (run && run->bins != &pool->arenas[ARENA_VMM].ready.large)
		run = NULL;
	struct range *hole = run ? run->above : block->above;
	struct pass pass_ = {.pool = pool};
	if (hole && hole->bins == &pool->unmapped &&
	    hole->size_bytes >= new_bytes)
		compact_fill_hole_may_unlock(&pass_, run, hole, new_bytes, 0);
	else
		compact_map_runs_may_unlock(&pass_, new_bytes);
}

static bool
has_pending_frees_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->caches)
		if (stream_cache_has_memory(
			    CONTAINER_OF(link, struct stream_cache, in_pool)))
			return true;
	return false;
}

bool
pool_tidy(struct pool *pool, const struct pool_pass *pass)
{
	pool_lock(pool);
	struct pass pass_ = {pool, pass, .activity = pool->activity};
	metrics_note_locked(pool);
	stream_caches_poll_locked(pool);
	stream_caches_drop_empty_locked(pool);
	slab_purge_locked(pool);
	chunk_purge_vmm_locked(pool);

	give_back_locked(&pass_,
			 pass->keeps_floor ? pool_floor_bytes(pool) : 0);
	if (!pass_.is_stopped && pass->keeps_floor && pool->floor_bytes > 0)
		floor_refill_may_unlock(&pass_);
	if (!pass_.is_stopped) {
		pages_drop_empty_ranges_locked(pool);
		if (!has_pending_frees_locked(pool))
			pool->trimmed_activity = pass_.activity;
	}
	pool->stats.passes += pass_.has_changed;
	pool_unlock(pool);
	return pass_.has_changed;
}

bool
pool_give_back(struct pool *pool, const atomic_uint *interruptions)
{
	pool_lock(pool);
	struct pool_pass pass = {true, interruptions, false};
	struct pass pass_ = {pool, &pass, .ignores_activity = true};
	/* A fence that has only just been set needs a moment to pass. */
	stream_caches_poll_locked(pool);
	for (int i = 0; i < IDLE_POLLS && has_pending_frees_locked(pool); i++) {
		pool_unlock_for_driver(pool);
		clock_sleep_us(IDLE_POLL_US);
		pool_relock(pool);
		stream_caches_poll_locked(pool);
	}
	if (pool->budget->charged_bytes > pool_floor_bytes(pool)) {
		slab_purge_locked(pool);
		chunk_purge_vmm_locked(pool);
		give_back_locked(&pass_, pool_floor_bytes(pool));
	}
	pool_unlock(pool);
	return pass_.has_changed;
}

void
pool_set_under_pressure(struct pool *pool, bool is_under_pressure)
{
	pool_lock(pool);
	pool->is_under_pressure = is_under_pressure;
	pool_unlock(pool);
}

bool
pool_needs_trim(struct pool *pool)
{
	pool_lock(pool);
	bool is_over = pool->budget->charged_bytes >
		       budget_allowance_bytes(pool->budget);
	bool needs_trim =
		((pool->activity != pool->trimmed_activity || is_over) &&
		 (metrics_free_bytes_locked(pool) >
			  metrics_stranded_bytes_locked(pool) ||
		  has_pending_frees_locked(pool))) ||
		floor_refill_bytes(pool) > 0;
	pool_unlock(pool);
	return needs_trim;
}

/* Without a context's fence, only a wait can clear the context's lane. */
static void
wait_for_unfenced_locked(struct pool *pool)
{
	if (pool->peer_count == 0 && fence_covers_contexts())
		return;
	for (struct list *link = pool->caches.next; link != &pool->caches;
	     link = link->next) {
		struct stream_cache *cache =
			CONTAINER_OF(link, struct stream_cache, in_pool);
		if (!cache->stream.handle && !cache->is_fence_final &&
		    stream_cache_has_memory(cache))
			stream_cache_wait_may_unlock(pool, cache);
	}
}

bool
pool_poll_until_idle(struct pool *pool)
{
	pool_lock(pool);
	stream_caches_poll_locked(pool);
	bool is_idle = poll_users_locked(pool);
	if (is_idle)
		wait_for_unfenced_locked(pool);
	pool_unlock(pool);
	return is_idle;
}
