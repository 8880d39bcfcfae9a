#include "budget/budget.h"

#include "base/units.h"

void
budget_init(struct budget *budget, uint64_t total_bytes, uint64_t cap_bytes)
{
	*budget = (struct budget){.total_bytes = total_bytes,
				  .cap_bytes = cap_bytes};
}

bool
budget_is_capped(const struct budget *budget)
{
	return budget->cap_bytes < budget->total_bytes;
}

uint64_t
budget_room_bytes(const struct budget *budget)
{
	return excess(budget->cap_bytes, budget->charged_bytes);
}

bool
budget_reserve(struct budget *budget, uint64_t bytes)
{
	uint64_t charged = budget->charged_bytes;
	do {
		if (bytes > excess(budget->cap_bytes, charged))
			return false;
	} while (!atomic_compare_exchange_weak(&budget->charged_bytes, &charged,
					       charged + bytes));
	return true;
}

static void
add_held(struct budget *budget, uint64_t bytes)
{
	uint64_t held = atomic_fetch_add(&budget->held_bytes, bytes) + bytes;
	uint64_t peak = budget->peak_held_bytes;
	while (held > peak && !atomic_compare_exchange_weak(
				      &budget->peak_held_bytes, &peak, held))
		;
}

void
budget_settle(struct budget *budget, uint64_t reserved_bytes,
	      uint64_t taken_bytes)
{
	budget->charged_bytes += taken_bytes - reserved_bytes;
	add_held(budget, taken_bytes);
}

void
budget_credit(struct budget *budget, uint64_t bytes)
{
	budget->held_bytes -= bytes;
	budget->charged_bytes -= bytes;
}

void
budget_add_managed(struct budget *budget, uint64_t bytes)
{
	budget->managed_bytes += bytes;
	add_held(budget, bytes);
}

void
budget_remove_managed(struct budget *budget, uint64_t bytes)
{
	budget->held_bytes -= bytes;
	budget->managed_bytes -= bytes;
}
