#include "base/interval_set.h"

#include <stddef.h>

/* A hash stands in for the random priority, so none is stored. */
static uint64_t
priority(const struct interval *interval)
{
	uint64_t x = interval->start * UINT64_C(0x9e3779b97f4a7c15);
	x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return x ^ x >> 32;
}

static struct interval **
towards(struct interval *from, const struct interval *interval)
{
	return interval->start < from->start ? &from->lower : &from->higher;
}

void
interval_set_insert(struct interval_set *set, struct interval *interval)
{
	struct interval **place = &set->root;
	while (*place && priority(*place) > priority(interval))
		place = towards(*place, interval);

	/* Split the subtree that was here around the new interval. */
	struct interval *rest = *place;
	struct interval **lower = &interval->lower;
	struct interval **higher = &interval->higher;
	while (rest) {
		if (rest->start < interval->start) {
			*lower = rest;
			lower = &rest->higher;
			rest = rest->higher;
		} else {
			*higher = rest;
			higher = &rest->lower;
			rest = rest->lower;
		}
	}
	*lower = NULL;
	*higher = NULL;
	*place = interval;
}

void
interval_set_remove(struct interval_set *set, const struct interval *interval)
{
	struct interval **place = &set->root;
	while (*place != interval)
		place = towards(*place, interval);

	struct interval *lower = interval->lower;
	struct interval *higher = interval->higher;
	while (lower && higher) {
		if (priority(lower) > priority(higher)) {
			*place = lower;
			place = &lower->higher;
			lower = lower->higher;
		} else {
			*place = higher;
			place = &higher->lower;
			higher = higher->lower;
		}
	}
	*place = lower ? lower : higher;
}

struct interval *
interval_set_find(const struct interval_set *set, uint64_t address)
{
	struct interval *interval = set->root;
	while (interval && address - interval->start >= interval->size_bytes)
		interval = address < interval->start ? interval->lower
						     : interval->higher;
	return interval;
}

struct interval *
interval_set_from(const struct interval_set *set, uint64_t address)
{
	struct interval *found = NULL;
	for (struct interval *interval = set->root; interval;) {
		if (interval->start >= address) {
			found = interval;
			interval = interval->lower;
		} else {
			interval = interval->higher;
		}
	}
	return found;
}
