/*
 * interval_set.h: disjoint address intervals, searchable by any address inside
 * them.
 *
 * This is a treap, so operations take logarithmic time. Members carry their
 * own link, a zeroed set is empty, and the owner locks.
 */
#pragma once

#include <stdint.h>

struct interval {
	uint64_t start;
	uint64_t size_bytes;
	struct interval *lower;
	struct interval *higher;
};

struct interval_set {
	struct interval *root;
};

void interval_set_insert(struct interval_set *set, struct interval *interval);
void interval_set_remove(struct interval_set *set,
			 const struct interval *interval);

/* The interval that contains `address`, or NULL. */
struct interval *interval_set_find(const struct interval_set *set,
				   uint64_t address);

/* The lowest interval that starts at or above `address`, or NULL. */
struct interval *interval_set_from(const struct interval_set *set,
				   uint64_t address);
