/*
 * trend.h: tells a leak from a job's ordinary swings, in constant memory.
 *
 * A healthy job returns to the same level after each step. A leaking one does
 * not, so we follow the troughs and ignore the peaks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

/* Whether the troughs climb steadily, and if so by how much. */
bool trend_is_climbing(const struct trend *trend, struct growth *growth);
