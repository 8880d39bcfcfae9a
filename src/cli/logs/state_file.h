/* state_file.h: reads the state files of living and killed processes. */
#pragma once

#include "cli/logs/log_file.h"
#include "cli/util/cli.h"

/* All zeroes takes every process. */
struct state_filter {
	const char *run;   /* Only those that this `vrampool run` started. */
	bool only_known;   /* Only those that the history already has. */
	bool skips_exited; /* They keep a file if their summary is lost. */
	int64_t dead_since_ms; /* Of the dead, only those seen since then. */
};

/* As log_file_read(), but LOG_NOT_OURS has no reason and reads nothing. */
enum log_verdict state_file_read(struct history *history, int descriptor,
				 const char *name,
				 const struct state_filter *filter,
				 char **reason);

/*
 * Reads the state files in a folder, and warns of those that are unusable.
 * Returns 0 or an errno value.
 */
int state_folder_read(struct history *history, const char *folder,
		      const struct state_filter *filter);

/*
 * The folder where this environment's jobs keep their state, which the caller
 * frees; or NULL with errno set.
 */
char *state_folder_in_use(void);

/* Reads each folder, or with none the one in use. Says what goes wrong. */
enum cli_status state_folders_read(struct history *history, char **folders,
				   const struct state_filter *filter);

int64_t state_now_unix_ms(void);
