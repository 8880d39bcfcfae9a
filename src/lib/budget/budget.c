#include "budget/budget.h"

#include <assert.h>

#include "base/units.h"
#include "budget/needs.h"

void
budget_init(struct budget *budget, uint64_t total_bytes, uint64_t cap_bytes)
{
	*budget = (struct budget){.total_bytes = total_bytes,
				  .cap_bytes = cap_bytes};
}

static bool
has_group(const struct budget *budget)
{
	return group_is_set(budget->neighbours);
}

static void
adjust_group(struct budget *budget, uint64_t from_bytes, uint64_t to_bytes)
{
	if (from_bytes != to_bytes && has_group(budget))
		group_adjust(budget->neighbours,
			     (int64_t)(to_bytes - from_bytes));
}

bool
budget_is_capped(const struct budget *budget)
{
	return budget->cap_bytes < budget->total_bytes || has_group(budget);
}

uint64_t
budget_allowance_bytes(const struct budget *budget)
{
	/* Without a cap the card itself is the judge, overhead and all. */
	if (!budget_is_capped(budget))
		return budget->cap_bytes;
	uint64_t bytes =
		sub_saturating(budget->cap_bytes, budget->overhead_bytes);
	if (has_group(budget))
		bytes = min_u64(bytes,
				sub_saturating(budget->charged_bytes,
					       budget->sleeping_bytes) +
					budget->neighbours->available_bytes);
	return bytes;
}

uint64_t
budget_available_bytes(const struct budget *budget)
{
	return sub_saturating(budget_allowance_bytes(budget),
			      budget->charged_bytes);
}

uint64_t
budget_own_available_bytes(const struct budget *budget)
{
	return sub_saturating(budget->cap_bytes,
			      budget->charged_bytes + budget->overhead_bytes);
}

uint64_t
budget_charged_on_card_bytes(const struct budget *budget)
{
	uint64_t charged_bytes = budget->charged_bytes;
	uint64_t sleeping_bytes = budget->sleeping_bytes;
	if (sleeping_bytes == 0)
		return charged_bytes;
	/* A copy that is being dropped leaves the charge first. */
	return max_u64(
		sub_saturating(charged_bytes, sleeping_bytes),
		sub_saturating(budget->held_bytes, budget->managed_bytes));
}

uint64_t
budget_group_bytes(const struct budget *budget)
{
	return has_group(budget) ? budget->neighbours->group_bytes : 0;
}

void
budget_refresh(struct budget *budget)
{
	if (has_group(budget))
		group_refresh(budget->neighbours);
}

static bool
reserve_within(struct budget *budget, uint64_t bytes, uint64_t own_bytes)
{
	if (bytes == 0)
		return true;
	uint64_t charged = budget->charged_bytes;
	do {
		if (bytes > sub_saturating(own_bytes, charged))
			return false;
	} while (!atomic_compare_exchange_weak(&budget->charged_bytes, &charged,
					       charged + bytes));
	budget->grown_bytes += bytes;

	if (!has_group(budget) || group_charge(budget->neighbours, bytes))
		return true;
	budget->charged_bytes -= bytes;
	return false;
}

bool
budget_reserve(struct budget *budget, uint64_t bytes)
{
	if (bytes > 0 && bytes > needs_spare_bytes(budget))
		return false;
	/* With no cap the driver decides. Under WSL2 it can pass the total. */
	return reserve_within(budget, bytes,
			      budget_is_capped(budget)
				      ? sub_saturating(budget->cap_bytes,
						       budget->overhead_bytes)
				      : UINT64_MAX);
}

bool
budget_reserve_for_wake(struct budget *budget, uint64_t bytes)
{
	return reserve_within(budget, bytes, UINT64_MAX);
}

static void
raise_peak(_Atomic uint64_t *peak_bytes, uint64_t bytes)
{
	uint64_t peak = *peak_bytes;
	while (bytes > peak &&
	       !atomic_compare_exchange_weak(peak_bytes, &peak, bytes))
		;
}

static void
add_held(struct budget *budget, uint64_t bytes)
{
	raise_peak(&budget->peak_held_bytes,
		   atomic_fetch_add(&budget->held_bytes, bytes) + bytes);
}

void
budget_commit(struct budget *budget, uint64_t reserved_bytes,
	      uint64_t taken_bytes)
{
	budget->charged_bytes += taken_bytes - reserved_bytes;
	budget->grown_bytes += sub_saturating(taken_bytes, reserved_bytes);
	add_held(budget, taken_bytes);
	adjust_group(budget, reserved_bytes, taken_bytes);
}

void
budget_release(struct budget *budget, uint64_t bytes)
{
	assert(budget->held_bytes >= bytes && budget->charged_bytes >= bytes);
	budget->held_bytes -= bytes;
	budget->charged_bytes -= bytes;
	adjust_group(budget, bytes, 0);
}

static void
publish_sleeping(struct budget *budget)
{
	if (!budget->published_sleeping_bytes)
		return;
	/* Of two threads, the one that stores last has the last figure. */
	uint64_t bytes;
	do
		*budget->published_sleeping_bytes = bytes =
			budget->sleeping_bytes;
	while (bytes != budget->sleeping_bytes);
}

void
budget_add_sleeping(struct budget *budget, uint64_t bytes)
{
	budget->sleeping_bytes += bytes;
	budget->charged_bytes += bytes;
	publish_sleeping(budget);
}

void
budget_drop_sleeping(struct budget *budget, uint64_t bytes)
{
	assert(budget->sleeping_bytes >= bytes);
	budget->charged_bytes -= bytes;
	budget->sleeping_bytes -= bytes;
	publish_sleeping(budget);
}

void
budget_note_spill(struct budget *budget)
{
	uint64_t bytes = budget->spilled_bytes;
	raise_peak(&budget->peak_spilled_bytes, bytes);
	raise_peak(&budget->peak_with_spill_bytes, budget->held_bytes + bytes);
}

void
budget_add_managed(struct budget *budget, uint64_t bytes)
{
	budget->managed_bytes += bytes;
	budget->grown_bytes += bytes;
	add_held(budget, bytes);
}

void
budget_remove_managed(struct budget *budget, uint64_t bytes)
{
	budget->held_bytes -= bytes;
	budget->managed_bytes -= bytes;
}

void
budget_set_overhead(struct budget *budget, uint64_t bytes)
{
	adjust_group(budget, atomic_exchange(&budget->overhead_bytes, bytes),
		     bytes);
	budget->is_overhead_known = true;
}
