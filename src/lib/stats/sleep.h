/* sleep.h: the figures of sleep and wake. docs/log.md defines each. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/sleep_words.h"

/* Of the whole process. A card's bytes are in its budget. */
struct sleep_totals {
	_Atomic uint64_t sleep_count;
	_Atomic uint64_t wake_count;
	_Atomic uint64_t asleep_since_ms;  /* 0 while it is awake. */
	_Atomic uint64_t waiting_since_ms; /* 0 unless a wake waits for room. */
	/* These two leave out the present sleep and wait. */
	_Atomic uint64_t slept_ms;
	_Atomic uint64_t waited_ms;
	/* How long the latest moves took. */
	_Atomic uint64_t last_sleep_ms;
	_Atomic uint64_t last_wake_ms;
	/* Tries that an obstacle stopped. A job's own work is not counted. */
	_Atomic uint64_t failed_sleep_count;
	_Atomic uint64_t failed_wake_count;
	/* What the latest sleep left on the cards. */
	_Atomic uint64_t staying_bytes[STAY_REASON_COUNT];
};

extern struct sleep_totals sleep_totals;

/* The totals at one moment. The times include the present sleep and wait. */
struct sleep_sample {
	enum sleep_state state;
	uint64_t sleep_count;
	uint64_t wake_count;
	uint64_t failed_sleep_count;
	uint64_t failed_wake_count;
	uint64_t slept_ms;
	uint64_t waited_ms;
	uint64_t state_ms; /* Of the present wait, or else sleep, or else 0. */
	uint64_t staying_bytes[STAY_REASON_COUNT];
};

/* It takes no lock. */
void sleep_take_sample(struct sleep_sample *sample);
