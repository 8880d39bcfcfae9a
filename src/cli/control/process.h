/* process.h: what /proc says of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct process_status {
	bool is_alive;
	bool is_stopped;
	int64_t user; /* The effective one, or -1 if it is hidden. */
};

struct process_status process_read_status(int pid);

struct process_maps {
	bool is_known;
	bool has_library;
	char *state_folder; /* Owned. NULL if it has mapped no state file. */
};

struct process_maps process_read_maps(int pid);
