/*
 * siblings.h: whether a floor must yield to the other ranks of its own job, or
 * to the other members of its group. Thread-safe.
 */
#pragma once

#include "budget/group.h"

struct floor_use {
	uint64_t floor_bytes;
	uint64_t card_bytes;
	bool is_hardly_used;
	bool works_elsewhere; /* The process has had more on another card. */
};

/*
 * Tells the others of the floor, and returns whether it is to be suspended.
 * Call it before a request is answered.
 */
bool siblings_need_floor(struct neighbours *neighbours,
			 const struct floor_use *use);
