#include "costs.h"

#include <stdatomic.h>

#include "base.h"
#include "settings.h"

struct price {
	uint64_t first_page_ns;
	uint64_t further_page_ns;
};

/* docs/simulator.md says which figures are published and which are assumed. */
static const struct price prices[] = {
	[COST_CREATE] = {29000, 29000 / 16},
	[COST_MAP] = {2000, 2000 / 16},
	[COST_SET_ACCESS] = {38000, 38000 / 16},
	[COST_UNMAP] = {34000, 34000 / 16},
	[COST_RELEASE] = {23000, 23000 / 16},
	[COST_ALLOC_PAGES] = {200000, 640},
	[COST_FREE_PAGES] = {100000, 320},
	[COST_SMALL_BLOCK] = {5000, 0},
	[COST_GET_INFO] = {6000, 0},
	[COST_POOL_ALLOC] = {1700, 0},
	[COST_POOL_FREE] = {1200, 0},
	[COST_POOL_GROW] = {35000, 35000},
};
static const struct price high_create = {193000, 193000 / 16};

static _Atomic uint64_t total_ns;

void
cost_add(enum cost cost, uint64_t bytes)
{
	const struct price *price = cost == COST_CREATE && settings.high_costs
					    ? &high_create
					    : &prices[cost];
	uint64_t further_pages = bytes ? (bytes - 1) / PAGE_BYTES : 0;
	total_ns +=
		price->first_page_ns + further_pages * price->further_page_ns;
}

uint64_t
cost_total_ns(void)
{
	return total_ns;
}
