/* preload.h: the libraries and the environment that a job starts with. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/launch/libraries.h"

#define PRELOAD_MAX_CARDS 16

struct preload_choice {
	bool pool;
	int card_count; /* Of simulated cards. 0 uses the real ones. */
	uint64_t card_bytes[PRELOAD_MAX_CARDS];
};

/* Each string is owned. */
struct preload {
	const struct preload_choice *choice;
	struct libraries libraries; /* Its folder is safe in LD_PRELOAD. */
	char *scratch; /* A folder to remove after the job, or NULL. */
};

/*
 * Fills `choice` from the values of --simulate and --no-pool, NULL if absent,
 * and checks the pool's settings in the environment.
 */
enum cli_status preload_choose(struct preload_choice *choice,
			       const char *simulate, const char *no_pool);

/* Finds the libraries and makes fresh cards. After success, clean up. */
enum cli_status preload_prepare(struct preload *preload,
				const struct preload_choice *choice);

/* Changes this process's environment, just before it becomes the job. */
void preload_export(const struct preload *preload);

void preload_clean_up(struct preload *preload);
