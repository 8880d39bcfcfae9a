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

struct progress {
	struct pool *pool;
	const struct pool_pass *pass; /* NULL when nothing may interrupt. */
	uint64_t activity;
	bool ignores_activity;
	bool has_changed;
	bool is_stopped;
};

/* Lets others in between two steps. False if the pass must stop. */
static bool
step_done_locked(struct progress *progress)
{
	struct pool *pool = progress->pool;
	progress->has_changed = true;
	if (!progress->pass)
		return true;

	pool_step_out_locked(pool);
	lock_give_way(&pool->lock);
	pool_step_in(pool);
	progress->is_stopped = (pool->activity != progress->activity &&
				!progress->ignores_activity) ||
			       *progress->pass->interruptions > 0 ||
			       capture_is_under_way();
	return !progress->is_stopped;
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
	if (deficit_bytes == 0 || !pool->home ||
	    context_card_free(pool->home, &card_free_bytes) != CUDA_SUCCESS)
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
		CUcontext context = i == 0 ? pool->home : pool->peers[i - 1];
		pool_step_out_locked(pool);
		is_idle =
			!context ||
			fence_poll_context(context, IDLE_POLLS * IDLE_POLL_US);
		pool_step_in(pool);
	}
	return is_idle;
}

/*
 * The driver's free waits for the device, with captures locked out. The work
 * that it waits for may itself be waiting for the job's next call.
 */
static bool
may_free_locked(struct progress *progress)
{
	struct pool *pool = progress->pool;
	return progress->pass->may_wait ||
	       ((pool->cached_bytes + pool->ballast_bytes > 0 ||
		 chunk_find_empty_locked(pool, ARENA_DRIVER)) &&
		poll_users_locked(pool));
}

static void
give_back_locked(struct progress *progress, uint64_t floor_bytes)
{
	/* Cached blocks always go: ballast holds a floor in one piece. */
	struct pool *pool = progress->pool;
	while ((!progress->ignores_activity ||
		pool->budget->charged_bytes > floor_bytes) &&
	       may_free_locked(progress) &&
	       whole_release_locked(pool,
				    pool->budget->charged_bytes > floor_bytes))
		if (!step_done_locked(progress))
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
		    !step_done_locked(progress))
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
fill_hole_locked(struct progress *progress, struct range *run,
		 struct range *hole, uint64_t new_bytes, uint64_t moved_bytes)
{
	struct pool *pool = progress->pool;
	uint64_t page_bytes = pool->vmm.page_bytes;
	for (uint64_t left_bytes = new_bytes + moved_bytes; left_bytes > 0;) {
		/* The run may have met a free range, which ends the hole. */
		if (!hole || hole->bins != &pool->holes ||
		    !object_pool_reserve(&pool->records, 2 * RECORDS_PER_STEP))
			return false;
		uint64_t step_bytes =
			progress->pass
				? min_u64(left_bytes,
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
			heap_free(&pool->records, piece, &pool->holes, 0);
			return false;
		}
		run = heap_free(&pool->records, piece,
				&pool->arenas[ARENA_VMM].clean.large, 0);
		hole = run->above;
		new_bytes -= supply.new_count * page_bytes;
		left_bytes -= step_bytes;
		if (!step_done_locked(progress))
			return false;
	}
	return true;
}

/* Where addresses are short, a floor comes in as many runs as it must. */
static void
build_short_runs_locked(struct progress *progress, uint64_t new_bytes)
{
	struct pool *pool = progress->pool;
	for (uint64_t run_bytes = new_bytes; run_bytes > 0;) {
		struct range *hole = pages_find_hole_locked(pool, run_bytes);
		if (!hole) {
			run_bytes =
				round_down(run_bytes / 2, pool->vmm.page_bytes);
			continue;
		}
		if (!fill_hole_locked(progress, NULL, hole, run_bytes, 0))
			return;
		new_bytes -= run_bytes;
		run_bytes = min_u64(run_bytes, new_bytes);
	}
}

/* Makes one run of `new_bytes` of new pages and the scattered free ones. */
static void
build_run_locked(struct progress *progress, uint64_t new_bytes)
{
	struct pool *pool = progress->pool;
	struct bins *clean = &pool->arenas[ARENA_VMM].clean.large;
	struct range *run = largest_in(clean);
	uint64_t run_bytes = run ? bins_releasable_bytes(clean, run) : 0;
	uint64_t moved_bytes = clean->releasable_bytes - run_bytes;
	if (moved_bytes <= run_bytes / WORTH_DIVISOR)
		moved_bytes = 0;
	if (new_bytes + moved_bytes == 0)
		return;

	struct range *hole = run ? run->above : NULL;
	if (!hole || hole->bins != &pool->holes ||
	    hole->size_bytes < new_bytes + moved_bytes) {
		/*
		 * A new run starts in the largest hole. So that is where a pass
		 * that was cut short finds its run again, instead of starting
		 * over.
		 */
		hole = largest_in(&pool->holes);
		run = hole && hole->below && hole->below->bins == clean
			      ? hole->below
			      : NULL;
		moved_bytes = clean->releasable_bytes -
			      (run ? bins_releasable_bytes(clean, run) : 0);
		if (!hole || hole->size_bytes < new_bytes + moved_bytes) {
			run = NULL;
			moved_bytes = clean->releasable_bytes;
			hole = pages_find_hole_locked(pool,
						      new_bytes + moved_bytes);
		}
	}
	if (hole)
		fill_hole_locked(progress, run, hole, new_bytes, moved_bytes);
	else
		build_short_runs_locked(progress, new_bytes);
}

static void
refill_locked(struct progress *progress)
{
	struct pool *pool = progress->pool;
	if (pool->floor_arena == ARENA_VMM) {
		do
			build_run_locked(progress, floor_refill_bytes(pool));
		while (progress->pass && !progress->is_stopped &&
		       floor_deficit_bytes(pool) == 0 &&
		       claims_release_one_locked(pool) &&
		       step_done_locked(progress));
		return;
	}
	for (uint64_t bytes; (bytes = floor_refill_bytes(pool)) > 0;)
		if (!whole_add_ballast_locked(pool, bytes) ||
		    !step_done_locked(progress))
			return;
}

void
tidy_take_floor_locked(struct pool *pool)
{
	pool->has_floor_to_take = false;
	if (pool->floor_arena == ARENA_VMM)
		claims_take_locked(pool, floor_refill_bytes(pool));
	refill_locked(&(struct progress){.pool = pool});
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
tidy_map_claims_locked(struct pool *pool, struct range *block)
{
	/* The rest of a traded claim goes just above the block that needed it.
	 */
	uint64_t new_bytes = floor_refill_bytes(pool);
	struct range *run = block->above;
	if (run && run->bins != &pool->arenas[ARENA_VMM].clean.large)
		run = NULL;
	struct range *hole = run ? run->above : block->above;
	struct progress progress = {.pool = pool};
	if (hole && hole->bins == &pool->holes && hole->size_bytes >= new_bytes)
		fill_hole_locked(&progress, run, hole, new_bytes, 0);
	else
		build_short_runs_locked(&progress, new_bytes);
}

static bool
has_pending_frees_locked(struct pool *pool)
{
	LIST_FOR_EACH (link, &pool->lanes)
		if (lane_has_memory(CONTAINER_OF(link, struct lane, in_pool)))
			return true;
	return false;
}

bool
pool_tidy(struct pool *pool, const struct pool_pass *pass)
{
	pool_lock(pool);
	struct progress progress = {pool, pass, .activity = pool->activity};
	figures_note_locked(pool);
	lanes_poll_locked(pool);
	lanes_drop_empty_locked(pool);
	slab_purge_locked(pool);
	chunk_purge_vmm_locked(pool);

	give_back_locked(&progress,
			 pass->keeps_floor ? pool_floor_bytes(pool) : 0);
	if (!progress.is_stopped && pass->keeps_floor && pool->floor_bytes > 0)
		refill_locked(&progress);
	if (!progress.is_stopped) {
		pages_drop_empty_spaces_locked(pool);
		if (!has_pending_frees_locked(pool))
			pool->tidy_activity = progress.activity;
	}
	pool->figures.passes += progress.has_changed;
	pool_unlock(pool);
	return progress.has_changed;
}

bool
pool_give_back(struct pool *pool, const atomic_uint *interruptions)
{
	pool_lock(pool);
	struct pool_pass pass = {true, interruptions, false};
	struct progress progress = {pool, &pass, .ignores_activity = true};
	/* A fence that has only just been set needs a moment to pass. */
	lanes_poll_locked(pool);
	for (int i = 0; i < IDLE_POLLS && has_pending_frees_locked(pool); i++) {
		pool_step_out_locked(pool);
		clock_sleep_us(IDLE_POLL_US);
		pool_step_in(pool);
		lanes_poll_locked(pool);
	}
	if (pool->budget->charged_bytes > pool_floor_bytes(pool)) {
		slab_purge_locked(pool);
		chunk_purge_vmm_locked(pool);
		give_back_locked(&progress, pool_floor_bytes(pool));
	}
	pool_unlock(pool);
	return progress.has_changed;
}

void
pool_set_pressed(struct pool *pool, bool is_pressed)
{
	pool_lock(pool);
	pool->is_pressed = is_pressed;
	pool_unlock(pool);
}

bool
pool_is_untidy(struct pool *pool)
{
	pool_lock(pool);
	bool is_over = pool->budget->charged_bytes >
		       budget_allowance_bytes(pool->budget);
	bool is_untidy = ((pool->activity != pool->tidy_activity || is_over) &&
			  (figures_free_bytes_locked(pool) >
				   figures_stranded_bytes_locked(pool) ||
			   has_pending_frees_locked(pool))) ||
			 floor_refill_bytes(pool) > 0;
	pool_unlock(pool);
	return is_untidy;
}

/* Without a context's fence, only a wait can clear the context's lane. */
static void
wait_for_unfenced_locked(struct pool *pool)
{
	if (pool->peer_count == 0 && fence_covers_contexts())
		return;
	for (struct list *link = pool->lanes.next; link != &pool->lanes;
	     link = link->next) {
		struct lane *lane = CONTAINER_OF(link, struct lane, in_pool);
		if (!lane->place.stream && !lane->is_sealed &&
		    lane_has_memory(lane))
			lane_wait_locked(pool, lane);
	}
}

bool
pool_device_is_idle(struct pool *pool)
{
	pool_lock(pool);
	lanes_poll_locked(pool);
	bool is_idle = poll_users_locked(pool);
	if (is_idle)
		wait_for_unfenced_locked(pool);
	pool_unlock(pool);
	return is_idle;
}
