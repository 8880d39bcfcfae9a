/* target.h: finds the state file of a running job of this user. */
#pragma once

#include "cli/control/outcome.h"

struct target {
	int pid;
	const char *named_folder; /* Of --state-dir, or NULL. */
	/* These are set, and owned, while it is open. */
	char *folder;
	char *path;
	int descriptor;
	struct state_file *file;
};

/* False, with the reason in `outcome`, unless the job can take a request. */
bool target_open(struct target *target, struct outcome *outcome);
void target_close(struct target *target);

/* False once the job has ended, or has gone on in a new file. */
bool target_is_in_use(const struct target *target);

/* Has the job look at its state file now, instead of at its next tick. */
void target_ring(const struct target *target);
