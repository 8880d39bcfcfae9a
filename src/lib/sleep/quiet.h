/*
 * quiet.h: how long the job has made no call, and what that allows. It reads
 * the settings and the clock. The owner locks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It starts zeroed. */
struct quiet {
	uint64_t active_ms;
	uint64_t woke_ms;
	uint64_t move_ms; /* What the last sleep and wake took together. */
	int doubling_count;
	bool slept_for_timeout; /* Since the last wake. */
};

void quiet_note_call(struct quiet *quiet);
void quiet_note_wake(struct quiet *quiet, uint64_t slept_ms, uint64_t move_ms);

/* How long until the job may sleep for a neighbour, if it makes no call. */
uint64_t quiet_idle_in_ms(const struct quiet *quiet);

/* How long until it has run enough to be preempted again. */
uint64_t quiet_preempt_in_ms(const struct quiet *quiet);

/* Whether it is time to sleep unasked. */
bool quiet_is_past_timeout(const struct quiet *quiet);
