#include "base/interval_set.h"

#include <stddef.h>

/* A hash stands in for the random priority, so none is stored. */
static uint64_t
priority(const struct span *span)
{
	uint64_t x = span->start * UINT64_C(0x9e3779b97f4a7c15);
	x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return x ^ x >> 32;
}

static struct span **
towards(struct span *from, const struct span *span)
{
	return span->start < from->start ? &from->lower : &from->higher;
}

void
spans_insert(struct spans *spans, struct span *span)
{
	struct span **place = &spans->root;
	while (*place && priority(*place) > priority(span))
		place = towards(*place, span);

	/* Split the subtree that was here around the new span. */
	struct span *rest = *place;
	struct span **lower = &span->lower;
	struct span **higher = &span->higher;
	while (rest) {
		if (rest->start < span->start) {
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
	*place = span;
}

void
spans_remove(struct spans *spans, const struct span *span)
{
	struct span **place = &spans->root;
	while (*place != span)
		place = towards(*place, span);

	struct span *lower = span->lower;
	struct span *higher = span->higher;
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

struct span *
spans_find(const struct spans *spans, uint64_t address)
{
	struct span *span = spans->root;
	while (span && address - span->start >= span->size_bytes)
		span = address < span->start ? span->lower : span->higher;
	return span;
}

struct span *
spans_from(const struct spans *spans, uint64_t address)
{
	struct span *found = NULL;
	for (struct span *span = spans->root; span;) {
		if (span->start >= address) {
			found = span;
			span = span->lower;
		} else {
			span = span->higher;
		}
	}
	return found;
}
