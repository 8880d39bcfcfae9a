#include "routes/bypass.h"

#include "common/config.h"
#include "device/refusal.h"
#include "driver/mem.h"

static atomic_bool has_blocks;

struct unpooled_block *
bypass_take(uint64_t address)
{
	return has_blocks && process_state == PROCESS_ACTIVE
		       ? unpooled_take(UNPOOLED_BLOCK, address)
		       : NULL;
}

bool
bypass_charge(struct device *device, uint64_t address, uint64_t size_bytes,
	      uint64_t card_free_bytes)
{
	struct budget *budget = &device->budget;
	uint64_t cost_bytes = native_cost_bytes(size_bytes);
	bool has_claim = unpooled_claim(device);
	device->is_used = true;
	if (!has_claim || !budget_reserve(budget, cost_bytes)) {
		if (has_claim)
			unpooled_drop_claim(device);
		struct supply supply = {
			.available_bytes = budget_available_bytes(budget),
			.card_free_bytes = card_free_bytes + cost_bytes};
		refusal_note(device, size_bytes, &supply);
		return false;
	}

	budget_commit(budget, cost_bytes, cost_bytes);
	struct unpooled_block block = {
		.allocation = {size_bytes,
			       .origin = holders_origin(ROUTE_MALLOC)},
		.device = device,
		.charged_bytes = cost_bytes};
	has_blocks = true;
	unpooled_forget(UNPOOLED_BLOCK, address);
	unpooled_add(&block, address, NULL);
	if (device->burst.awaits_recovery)
		refusal_note_success(device, size_bytes);
	return true;
}
