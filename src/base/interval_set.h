/*
 * interval_set.h: disjoint address spans, searchable by any address inside them.
 *
 * This is a treap, so operations take logarithmic time. Members carry their
 * own link, a zeroed set is empty, and the owner locks.
 */
#pragma once

#include <stdint.h>

struct span {
	uint64_t start;
	uint64_t size_bytes;
	struct span *lower;
	struct span *higher;
};

struct spans {
	struct span *root;
};

void spans_insert(struct spans *spans, struct span *span);
void spans_remove(struct spans *spans, const struct span *span);

/* The span that contains `address`, or NULL. */
struct span *spans_find(const struct spans *spans, uint64_t address);

/* The lowest span that starts at or above `address`, or NULL. */
struct span *spans_from(const struct spans *spans, uint64_t address);
