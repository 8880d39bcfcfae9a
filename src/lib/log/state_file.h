/* state_file.h: writes the state file. Without one, these do nothing. */
#pragma once

#include "base/state_layout.h"
#include "log/identity.h"
#include "stats/snapshot.h"

/* `identity` must last as long as the process. */
void state_open(const char *folder_setting, const struct identity *identity);

/* Where a new device keeps its counters, or NULL. One caller at a time. */
struct state_counters *state_add_device(int device, const char *uuid,
					const struct budget *budget);

/* These two are for the background thread. */
void state_write_sample(struct snapshot_source *devices);
void state_prune(void);

/* The summary has been written. The mapping stays, for late frees. */
void state_remove(void);
