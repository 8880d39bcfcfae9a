/*
 * trend.h: tells a leak from a job's ordinary swings, in constant memory.
 *
 * A healthy job returns to the same level after each step. A leaking one does
 * not, so we follow the troughs and ignore the peaks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/units.h"

#define TREND_LEAST_GROWTH_BYTES (16 * MIB)
#define TREND_MIN_SAMPLES 16
#define TREND_SPANS 64

/* All zeroes is an empty one. Each span covers 2^doublings samples. */
struct trend {
	uint64_t samples;
	unsigned doublings;
	struct trough {
		uint64_t bytes;
		double at_seconds;
	} spans[TREND_SPANS];
};

struct growth {
	uint64_t from_bytes;
	uint64_t to_bytes;
	double seconds;
};

void trend_add(struct trend *trend, double at_seconds, uint64_t bytes);

/* A caller may take the lowest of this many samples, and add it for them all.
 */
uint64_t trend_span_room(const struct trend *trend);
void trend_fill_span(struct trend *trend, double at_seconds, uint64_t bytes);

/* The last span's trough. There must have been a sample. */
uint64_t trend_latest_bytes(const struct trend *trend);

/* Whether the troughs climb steadily, and if so by how much. */
bool trend_climbs_by(const struct trend *trend, uint64_t least_bytes,
		     struct growth *growth);

static inline bool
trend_is_climbing(const struct trend *trend, struct growth *growth)
{
	return trend_climbs_by(trend, TREND_LEAST_GROWTH_BYTES, growth);
}
