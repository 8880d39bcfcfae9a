/* sleep_stats.h: what the records say about one process's sleeps. */
#pragma once

#include "base/sleep_words.h"
#include "cli/logs/stats.h"

#define SLEEP_MAX_REASONS 16

/* All zeroes is a job that cannot sleep. */
struct sleep_stats {
	bool can_sleep;
	enum sleep_state state;
	double state_seconds;
	uint64_t sleeps;
	uint64_t wakes;
	uint64_t failed_sleeps;
	uint64_t failed_wakes;
	double asleep_seconds;
	double waited_seconds;
	/* What the latest sleep left on the cards. */
	int staying_count;
	struct staying {
		char reason[32];
		uint64_t bytes;
	} staying[SLEEP_MAX_REASONS];
};

struct object;

/* Reads a record's member `sleep`, which may be missing. */
void sleep_stats_read(struct object *object, struct sleep_stats *stats);

/*
 * No sample is written while pages move, so the bytes that are asleep now tell
 * what has happened since the last.
 */
void sleep_stats_follow_move(struct sleep_stats *stats, uint64_t sampled_bytes,
			     uint64_t sleeping_bytes);
