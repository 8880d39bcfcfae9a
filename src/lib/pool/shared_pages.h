/*
 * shared_pages.h: the pages that another process or device may hold. They stay
 * on the card, since the other party would go on using the old ones.
 */
#pragma once

#include "pool/types.h"

/* Home addresses, sorted and apart. The caller frees `spans`. */
struct shared_pages {
	struct span *spans;
	size_t count;
	size_t capacity;
	bool is_incomplete; /* The host had no memory for the list. */
};

void shared_pages_list_locked(struct pool *pool, struct shared_pages *shared);
bool shared_pages_overlap(const struct shared_pages *shared, struct span span);
