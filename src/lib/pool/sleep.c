/* Going to sleep. wake.c is the way back, also from a sleep that failed. */
#include "pool/sleep.h"

#include <stdlib.h>

#include "budget/needs.h"
#include "pool/check.h"
#include "pool/page_copy.h"
#include "pool/pages.h"
#include "pool/round_trip.h"
#include "pool/shared_pages.h"
#include "pool/sleep_repair.h"
#include "pool/view_suspend.h"

#define NO_MEMORY "the host has no memory for the lists of pages"

struct sleep {
	struct pool *pool;
	bool (*goes_on)(void);
	struct pool_sleep_result *result;
	struct shared_pages shared;
	struct staging staging;
	bool is_staged;
	/* The batch, as far as it has been copied. */
	struct span copied;
	uint64_t next_offset; /* In the page after that. */
	CUmemGenericAllocationHandle *copies;
};

void
pool_begin_sleep(struct pool *pool)
{
	pool_lock(pool);
	pool->sleep.is_asleep = true;
	pool_unlock(pool);
}

bool
pool_is_asleep(struct pool *pool)
{
	pool_lock(pool);
	bool is_asleep = pool->sleep.is_asleep;
	pool_unlock(pool);
	return is_asleep;
}

/*
 * Takes the next whole handles that may move off `rest`, and what comes before
 * them. `shared_bytes` counts those that it passes over.
 */
static struct span
next_batch(const struct pool *pool, const struct va_range *va,
	   const struct shared_pages *shared, struct span *rest,
	   uint64_t *shared_bytes)
{
	const struct vmm *vmm = &pool->pages.vmm;
	struct span batch = {0};
	while (rest->start < rest->end &&
	       span_bytes(batch) < SLEEP_BATCH_BYTES) {
		struct span handle = {rest->start,
				      rest->start + vmm->page_bytes};
		bool is_on_card =
			vmm_is_on_card(*vmm_page_at(vmm, va, rest->start));
		if (is_on_card)
			handle = vmm_handle_span(vmm, va, rest->start);
		rest->start = handle.end;
		if (is_on_card && !shared_pages_overlap(shared, handle)) {
			batch.start = batch.end ? batch.start : handle.start;
			batch.end = handle.end;
			continue;
		}
		*shared_bytes += is_on_card ? span_bytes(handle) : 0;
		if (batch.end)
			break;
	}
	return batch;
}

static bool
is_stopped(const struct pool_sleep_result *result)
{
	return result->failure != CUDA_SUCCESS || result->host_obstacle ||
	       result->was_interrupted || result->has_failed_round_trip;
}

static CUmemGenericAllocationHandle *
next_copy(const struct sleep *sleep)
{
	return &sleep->copies[span_bytes(sleep->copied) /
			      pool_page_bytes(sleep->pool)];
}

static bool
take_piece(const void *bytes, void *argument)
{
	struct sleep *sleep = argument;
	struct pool_sleep_result *result = sleep->result;
	uint64_t page_bytes = pool_page_bytes(sleep->pool);
	result->was_interrupted = !sleep->goes_on();
	if (!result->was_interrupted)
		result->host_obstacle = page_copy_add(
			sleep->copied.end, page_bytes, sleep->next_offset,
			bytes, next_copy(sleep));
	if (is_stopped(result))
		return false;
	sleep->next_offset =
		(sleep->next_offset + STAGING_PIECE_BYTES) % page_bytes;
	sleep->copied.end += sleep->next_offset == 0 ? page_bytes : 0;
	needs_note_move(sleep->pool->budget, STAGING_PIECE_BYTES);
	return true;
}

/* A write that got past the gate then faults, instead of being lost. */
static CUresult
copy_out_locked(struct sleep *sleep, struct span batch)
{
	struct pool *pool = sleep->pool;
	CUresult result = views_suspend_locked(pool, batch);
	if (result == CUDA_SUCCESS)
		result = vmm_set_read_only(&pool->pages.vmm, batch);
	if (result == CUDA_SUCCESS)
		result = staging_read(&sleep->staging, batch.start, batch.end,
				      take_piece, sleep);
	return result;
}

/* What stays of a batch is usable again, or else will be after the wake. */
static void
keep_locked(struct pool *pool, struct span rest)
{
	if (vmm_set_access(&pool->pages.vmm, rest) != CUDA_SUCCESS)
		pool->sleep.has_read_only_pages = true;
	views_resume_locked(pool);
}

static void
move_batch_locked(struct sleep *sleep, struct va_range *va, struct span batch)
{
	struct pool *pool = sleep->pool;
	struct pool_sleep_result *result = sleep->result;
	uint64_t page_bytes = pool_page_bytes(pool);
	sleep->copied = (struct span){batch.start, batch.start};
	sleep->copies =
		calloc(span_bytes(batch) / page_bytes, sizeof(*sleep->copies));
	if (!sleep->copies) {
		result->host_obstacle = NO_MEMORY;
		return;
	}

	result->failure = copy_out_locked(sleep, batch);
	if (sleep->next_offset > 0)
		page_copy_drop(*next_copy(sleep), page_bytes);
	sleep->next_offset = 0;
	struct span moved = sleep->copied;
	if (moved.end < batch.end)
		moved.end =
			vmm_handle_span(&pool->pages.vmm, va, moved.end).start;
	if (result->failure == CUDA_SUCCESS)
		result->failure = pages_put_to_sleep_locked(pool, va, moved,
							    sleep->copies);
	if (result->failure != CUDA_SUCCESS)
		moved.end = moved.start;

	for (uint64_t at = moved.end; at < sleep->copied.end; at += page_bytes)
		page_copy_drop(sleep->copies[(at - batch.start) / page_bytes],
			       page_bytes);
	free(sleep->copies);
	if (moved.end < batch.end)
		keep_locked(pool, (struct span){moved.end, batch.end});
	result->moved_bytes += span_bytes(moved);
}

/* Returns whether pages may move. `first_page` is one that is to. */
static bool
prepare_locked(struct sleep *sleep, uint64_t first_page)
{
	struct pool *pool = sleep->pool;
	struct pool_sleep_result *result = sleep->result;
	result->failure = staging_open(&sleep->staging, pool->context,
				       pool->device, pool_page_bytes(pool));
	sleep->is_staged = result->failure == CUDA_SUCCESS;
	if (sleep->is_staged)
		round_trip_locked(pool, &sleep->staging, first_page, result);
	result->has_failed_round_trip = pool_has_failed_round_trip(pool);
	return !is_stopped(result);
}

/* No range of addresses comes or goes while the pool is asleep. */
static void
move_all_may_unlock(struct sleep *sleep, uint64_t wanted_bytes)
{
	struct pool *pool = sleep->pool;
	struct pool_sleep_result *result = sleep->result;
	LIST_FOR_EACH (link, &pool->pages.ranges) {
		struct va_range *va =
			&CONTAINER_OF(link, struct region, link)->va;
		for (struct span rest = vmm_span_of(va), batch;
		     !is_stopped(result) &&
		     result->moved_bytes < wanted_bytes &&
		     span_bytes(batch = next_batch(pool, va, &sleep->shared,
						   &rest, &(uint64_t){0}));) {
			if (!sleep->is_staged &&
			    !prepare_locked(sleep, batch.start))
				break;
			move_batch_locked(sleep, va, batch);
			pool_unlock_for_driver(pool);
			lock_give_way(&pool->lock);
			pool_relock(pool);
		}
	}
	if (sleep->is_staged)
		sleep_close_staging_may_unlock(pool, &sleep->staging);
}

void
pool_sleep(struct pool *pool, uint64_t wanted_bytes, bool (*goes_on)(void),
	   struct pool_sleep_result *result)
{
	*result = (struct pool_sleep_result){.failure = sleep_repair(pool)};
	struct sleep sleep = {pool, goes_on, .result = result};
	pool_lock(pool);
	assert(pool->sleep.is_asleep);
	shared_pages_list_locked(pool, &sleep.shared);
	if (sleep.shared.is_incomplete)
		result->host_obstacle = NO_MEMORY;
	move_all_may_unlock(&sleep, wanted_bytes);
	free(sleep.shared.spans);
	assert(!check_pool_locked(pool));
	pool_unlock(pool);
}

struct pool_movable
pool_read_movable(struct pool *pool)
{
	pool_lock(pool);
	struct shared_pages shared;
	shared_pages_list_locked(pool, &shared);
	struct pool_movable movable = {.bytes = pool->floor.reserve_bytes};
	LIST_FOR_EACH (link, &pool->pages.ranges) {
		const struct va_range *va =
			&CONTAINER_OF(link, struct region, link)->va;
		for (struct span rest = vmm_span_of(va); rest.start < rest.end;)
			movable.bytes +=
				span_bytes(next_batch(pool, va, &shared, &rest,
						      &movable.shared_bytes));
	}
	pool_unlock(pool);
	free(shared.spans);
	return movable;
}
