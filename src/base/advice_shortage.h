/* advice_shortage.h: chooses the cure for a job that lacks memory. */
#pragma once

#include "base/advice_neighbours.h"

struct advice_shortage {
	struct advice_job job;
	const struct options *options;
	int device;
	int pid;
	/* Of `vrampool limit`, in place of the job's own settings; or 0. */
	uint64_t commanded_bytes;
	/* By its cap and its group, with the context. */
	uint64_t allowed_bytes;
	uint64_t group_other_bytes;
	uint64_t other_bytes;  /* What the rest of the card's users hold. */
	bool is_context_known; /* If not, it is a part of that. */
	/* Free, but kept for a higher priority, if that is the cause; or 0. */
	uint64_t claimed_bytes;

	/* The next three include the context. */
	uint64_t needed_bytes;      /* If no free memory went to waste. */
	uint64_t unchanged_bytes;   /* If all that is wasted now stayed so. */
	bool is_new_peak;           /* The job has never needed as much. */
	uint64_t stranded_bytes;    /* In our pool. */
	uint64_t driver_pool_bytes; /* Free in CUDA's stream-ordered pools. */
	struct advice_cache cache;  /* The one with most free memory. */
	bool is_asked_by_cache;
	bool is_in_capture;
	bool is_size_unknown; /* The request is then the least that fails. */

	const char *asker;  /* The framework that was refused, or NULL. */
	bool is_own_limit;  /* Its own limit refused it. */
	bool has_own_limit; /* TensorFlow's memory_limit, below the need. */
	const char *jax_variable; /* For JAX's fraction; NULL if that is 1. */
	const char *leak_line;    /* Or NULL. */
	uint64_t leaked_bytes;    /* What the lines that grow hold. */
	struct advice_neighbours neighbours;
};

/*
 * Whether the job would probably fit if its free memory were usable. Short of
 * that, a job that is still growing is better helped by more memory.
 */
bool advice_blames_waste(const struct advice_shortage *shortage);

/* Whether others hold memory that the job needs, so one is worth naming. */
bool advice_wants_neighbour(const struct advice_shortage *shortage);

/* Whether only the job's group does. */
bool advice_wants_member(const struct advice_shortage *shortage);

struct advice advice_for_shortage(const struct advice_shortage *shortage);
