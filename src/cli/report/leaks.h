/* leaks.h: whose memory climbs steadily, on one device. */
#pragma once

#include "cli/logs/history.h"

/* The names belong to the history, and may be NULL. */
struct leak {
	const char *library;
	const char *framework;
	const struct python_line *line;
	struct growth growth;
};

/* Returns how many there are. The caller frees the list. */
size_t leaks_find(const struct process_device *device, struct leak **list);

/* Whether there are enough samples to tell a leak, or the job has told one. */
bool leaks_can_be_judged(const struct process_device *device);
