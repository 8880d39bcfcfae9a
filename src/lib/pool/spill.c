#include "pool/spill.h"

#include <stdlib.h>

#include "budget/needs.h"
#include "pool/cache_trim.h"
#include "pool/evict.h"
#include "pool/host_pages.h"
#include "pool/pages.h"
#include "pool/trim.h"

const char *
pool_allow_spill(struct pool *pool, uint64_t limit_bytes, bool is_checked)
{
	const char *obstacle = vmm_open_host(&pool->pages.vmm);
	if (!obstacle && limit_bytes < pool_page_bytes(pool))
		obstacle = "POOL_SPILL is less than one page";
	pool->spill.is_checked = is_checked;
	pool->spill.limit_bytes = obstacle ? 0 : limit_bytes;
	return obstacle;
}

uint64_t
pool_spill_limit_bytes(struct pool *pool)
{
	return pool->spill.limit_bytes;
}

uint64_t
pool_spill_room_bytes(struct pool *pool)
{
	if (pool->spill.limit_bytes == 0)
		return 0;
	pool_lock(pool);
	uint64_t free_bytes =
		evict_count_spilled_locked(pool, pool->paging.clock);
	pool_unlock(pool);
	return free_bytes + host_pages_room_bytes(pool);
}

bool
pool_can_spill(struct pool *pool, uint64_t bytes)
{
	if (pool->spill.limit_bytes == 0)
		return false;
	bytes = round_up(max_u64(bytes, 1), pool_page_bytes(pool));
	if (bytes <= pool_spill_room_bytes(pool))
		return true;
	host_pages_explain(pool, bytes);
	return false;
}

bool
pool_prefers_spill(struct pool *pool, uint64_t size_bytes)
{
	return pool->budget->spilled_bytes > 0 &&
	       size_bytes <= host_pages_room_bytes(pool);
}

uint64_t
pool_spill_count(struct pool *pool)
{
	return pool->spill.count;
}

void
pool_release_spilled(struct pool *pool)
{
	pool_lock(pool);
	trim_collect_frees_locked(pool);
	if (evict_count_spilled_locked(pool, pool->paging.clock) > 0) {
		cache_poll_may_unlock(pool, IDLE_LIMIT_US);
		evict_spilled_locked(pool);
	}
	pages_release_spilled_may_unlock(pool);
	pool_unlock(pool);
}

uint64_t
pool_unspill_room_bytes(struct pool *pool, uint64_t kept_bytes)
{
	pool_lock(pool);
	CUcontext context = pool->context;
	uint64_t spare_bytes =
		pool->floor.reserve_bytes + READY_PAGES(pool)->releasable_bytes;
	pool_unlock(pool);
	uint64_t card_free_bytes;
	if (!context || needs_forbid_refill(pool->budget) ||
	    context_card_free(context, &card_free_bytes) != CUDA_SUCCESS)
		return 0;
	budget_refresh(pool->budget);
	kept_bytes = max_u64(kept_bytes, pool_headroom_bytes(pool));
	return round_down(min_u64(sub_saturating(card_free_bytes + spare_bytes,
						 kept_bytes),
				  pool_allowed_bytes(pool) + spare_bytes),
			  pool_page_bytes(pool));
}

/* Adds pages of the card, up to that count. They have been reserved. */
static CUresult
add_card_pages(struct pool *pool, struct pool_stock *stock, size_t count)
{
	const struct vmm *vmm = &pool->pages.vmm;
	CUresult result = CUDA_SUCCESS;
	while (result == CUDA_SUCCESS && stock->count < count) {
		result = CONTEXT_CALL(NULL,
				      vmm_create(vmm, vmm->page_bytes,
						 &stock->pages[stock->count]));
		stock->count += result == CUDA_SUCCESS;
	}
	budget_commit(pool->budget, count * vmm->page_bytes,
		      stock->count * vmm->page_bytes);
	return result;
}

CUresult
pool_get_card_stock(struct pool *pool, uint64_t bytes, struct pool_stock *stock)
{
	size_t count = bytes / pool_page_bytes(pool);
	if (count == 0)
		return CUDA_SUCCESS;
	stock->pages = calloc(count, sizeof(*stock->pages));
	CUresult result =
		stock->pages && budget_reserve(pool->budget,
					       count * pool_page_bytes(pool))
			? add_card_pages(pool, stock, count)
			: CUDA_ERROR_OUT_OF_MEMORY;
	if (result != CUDA_SUCCESS)
		pool_drop_stock(pool, stock);
	return result;
}

/* The cap has counted the sleeping pages already. */
static uint64_t
room_for_wake_bytes(struct pool *pool, uint64_t kept_bytes)
{
	struct budget *budget = pool->budget;
	CUcontext context = pool_context(pool);
	uint64_t bytes;
	if (!context || context_card_free(context, &bytes) != CUDA_SUCCESS)
		bytes = budget->total_bytes;
	bytes = sub_saturating(bytes, kept_bytes);
	budget_refresh(budget);
	if (group_is_set(budget->neighbours))
		bytes = min_u64(bytes, budget->neighbours->available_bytes);
	return round_down(bytes, pool_page_bytes(pool));
}

static CUresult
fill_stock(struct pool *pool, struct pool_stock *stock, size_t count,
	   size_t card_count)
{
	if (!budget_reserve_for_wake(pool->budget,
				     card_count * pool_page_bytes(pool)))
		return CUDA_ERROR_OUT_OF_MEMORY;
	/* The card's figure can be too high, and the host then gives more. */
	CUresult result = add_card_pages(pool, stock, card_count);
	if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY)
		return result;
	result = CONTEXT_CALL(
		NULL, host_pages_create(pool, stock->pages + stock->count,
					count - stock->count));
	if (result != CUDA_SUCCESS || stock->count == count)
		return result;
	stock->count = count;
	host_pages_note_use(pool);
	return CUDA_SUCCESS;
}

CUresult
pool_get_stock_with_spill(struct pool *pool, uint64_t lacking_bytes,
			  struct pool_stock *stock)
{
	uint64_t bytes = pool->budget->sleeping_bytes;
	if (bytes == 0 || pool->spill.limit_bytes == 0)
		return pool_get_stock(pool, stock);
	uint64_t page_bytes = pool_page_bytes(pool);
	uint64_t least_bytes =
		max_u64(min_u64(round_up(lacking_bytes, page_bytes), bytes),
			sub_saturating(bytes, room_for_wake_bytes(pool, 0)));
	uint64_t easy_bytes =
		room_for_wake_bytes(pool, pool_headroom_bytes(pool));
	uint64_t wanted_bytes =
		least_bytes ? max_u64(least_bytes,
				      sub_saturating(bytes, easy_bytes))
			    : 0;
	uint64_t host_bytes = host_pages_share_bytes(
		least_bytes, wanted_bytes, host_pages_room_bytes(pool));
	if (host_bytes < least_bytes)
		return CUDA_ERROR_OUT_OF_MEMORY;
	stock->pages = calloc(bytes / page_bytes, sizeof(*stock->pages));
	CUresult result =
		stock->pages ? fill_stock(pool, stock, bytes / page_bytes,
					  (bytes - host_bytes) / page_bytes)
			     : CUDA_ERROR_OUT_OF_MEMORY;
	if (result != CUDA_SUCCESS)
		pool_drop_stock(pool, stock);
	return result;
}
