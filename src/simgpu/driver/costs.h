/* costs.h: the time that calls would have taken. Nothing really sleeps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum cost {
	COST_CREATE,
	COST_MAP,
	COST_SET_ACCESS,
	COST_UNMAP,
	COST_RELEASE,
	COST_ALLOC_PAGES,
	COST_FREE_PAGES,
	COST_SMALL_BLOCK,
	COST_GET_INFO,
	COST_POOL_ALLOC,
	COST_POOL_FREE,
	COST_POOL_GROW,
};

/* Reads SIMGPU_COSTS, before any other call here. False for a bad value. */
bool costs_read(void);

/* Adds one operation on `bytes`, which may be 0. */
void cost_add(enum cost cost, uint64_t bytes);
uint64_t cost_total_ns(void);

/* Copies between a card and the host run beside the calls, and count apart. */
void cost_add_copy(uint64_t bytes);
uint64_t cost_copy_total_ns(void);
