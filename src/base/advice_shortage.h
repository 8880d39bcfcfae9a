/* advice_shortage.h: chooses the cure for a job that lacks memory. */
#pragma once

#include "base/advice.h"

#define ADVICE_COMMAND_BYTES 120

/* Another process on the card. Its pid is 0 if none could be named. */
struct advice_neighbour {
	int pid;
	char command[ADVICE_COMMAND_BYTES];
	uint64_t held_bytes;
	uint64_t spare_bytes;        /* Of those, what is free inside it. */
	struct advice_settings cure; /* What would make it give that up. */
	bool is_member;              /* Of the job's own group. */
};

struct advice_shortage {
	struct advice_job job;
	/* The settings that make the cap. The limits are 0 if unset. */
	uint64_t fraction_bytes;
	uint64_t limit_bytes;
	uint64_t group_limit_bytes;
	uint64_t group_other_bytes;
	uint64_t other_bytes; /* What the rest of the card's users hold. */

	/* The next three include the context. */
	uint64_t needed_bytes;      /* If no free memory went to waste. */
	uint64_t unchanged_bytes;   /* If all that is wasted now stayed so. */
	bool is_new_peak;           /* The job has never needed as much. */
	uint64_t stranded_bytes;    /* In our pool. */
	uint64_t driver_pool_bytes; /* Free in CUDA's stream-ordered pools. */
	struct advice_cache cache;  /* The one with most free memory. */
	bool is_asked_by_cache;
	bool is_in_capture;

	/* The framework whose own limit refused, or NULL. */
	const char *limited_framework;
	const char *jax_variable; /* The one that sets JAX's fraction. */
	const char *leak_line;    /* Or NULL. */
	struct advice_neighbour neighbour;
};

/*
 * Whether the job would probably fit if its free memory were usable. Short of
 * that, a job that is still growing is better helped by more memory.
 */
bool advice_blames_waste(const struct advice_shortage *shortage);

/* Whether others hold memory that the job needs, so one is worth naming. */
bool advice_wants_neighbour(const struct advice_shortage *shortage);

struct advice advice_for_shortage(const struct advice_shortage *shortage);
