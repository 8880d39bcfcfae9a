/* state_file.h: writes the state file. Without one, these do nothing. */
#pragma once

#include "base/state_layout.h"
#include "log/identity.h"
#include "log/state_neighbours.h"
#include "stats/snapshot.h"

/* `identity` must last as long as the process. */
void state_open(const char *folder_setting, const struct identity *identity);

/* Where a new device keeps its counters, or NULL. One caller at a time. */
struct state_counters *state_add_device(int device, const char *uuid,
					struct budget *budget);

/* For the background thread, which serves commands. Either may be NULL. */
struct state_file *state_mapping(void);
struct state_device *state_device_of(int device);

void state_find_neighbours(const char *uuid, neighbour_visitor visit,
			   void *context);

/* These three are for the background thread. The last two use the disk. */
void state_write_sample(struct snapshot_source *devices);
void state_prune(void);
/* Makes the file again, and its folder, if it has been removed. */
void state_restore(void);

/*
 * Removes the file, unless it is kept in place of a summary. The mapping stays,
 * for late frees.
 */
void state_finish(bool is_kept);

/* The process goes on after all. */
void state_resume(void);
