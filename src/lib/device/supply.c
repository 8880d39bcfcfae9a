#include "device/supply.h"

#include "budget/needs.h"
#include "device/exports.h"
#include "device/mempools.h"

static uint64_t
read_pool_free(struct device *device)
{
	uint64_t free_bytes;
	pool_read_free(device->pool, &free_bytes, &(uint64_t){0});
	return free_bytes;
}

struct supply
supply_measure(struct device *device, CUcontext context)
{
	struct budget *budget = &device->budget;
	struct supply supply = {.spare_bytes = mempool_refresh(device)};
	uint64_t free_bytes = read_pool_free(device);

	/* What other threads have only reserved may yet come back. */
	uint64_t held_bytes =
		sub_saturating(budget->held_bytes, budget->managed_bytes);
	budget_refresh(budget);
	supply.available_bytes =
		budget_is_capped(budget)
			? sub_saturating(budget_allowance_bytes(budget),
					 held_bytes)
			: BUDGET_UNLIMITED_BYTES;

	if (!context)
		context = pool_context(device->pool);
	if (!context ||
	    context_card_free(context, &supply.card_free_bytes) != CUDA_SUCCESS)
		supply.card_free_bytes =
			sub_saturating(budget->total_bytes, held_bytes);
	supply.claimed_bytes = sub_saturating(supply.card_free_bytes,
					      needs_spare_bytes(budget));
	supply.card_free_bytes -= supply.claimed_bytes;

	/* What an idle pass moves to or from the card meanwhile is not lost. */
	supply.spare_bytes += max_u64(free_bytes, read_pool_free(device));
	return supply;
}

void
supply_adjust_memory_info(struct device *device, size_t *free_bytes,
			  size_t *total_bytes)
{
	struct budget *budget = &device->budget;
	exports_collect();
	budget_refresh(budget);
	/* The cap may change, and the two answers must agree. */
	uint64_t cap_bytes = budget->cap_bytes;
	if (total_bytes && cap_bytes < budget->total_bytes)
		*total_bytes = cap_bytes;
	if (free_bytes) {
		uint64_t pool_free_bytes;
		uint64_t usable_bytes;
		pool_read_free(device->pool, &pool_free_bytes, &usable_bytes);
		/* What the default pool keeps is in its reserved bytes. */
		struct pool_ordered_use use = {0};
		if (device->pools_ordered)
			pool_read_ordered_use(device->pool, &use);
		usable_bytes = sub_saturating(usable_bytes, use.kept_bytes);
		/* A sleeping job is answered as if it were awake. */
		uint64_t card_bytes =
			sub_saturating(*free_bytes, budget->sleeping_bytes);
		card_bytes = min_u64(card_bytes, needs_spare_bytes(budget));
		uint64_t bytes =
			min_u64(card_bytes, budget_available_bytes(budget)) +
			usable_bytes;
		/* Spilled pages, live or free, have a claim to that room. */
		*free_bytes =
			min_u64(sub_saturating(bytes, budget->spilled_bytes),
				cap_bytes);
	}
}
