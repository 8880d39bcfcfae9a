/* sleep_print.h: a process's sleep and spill, as the commands show them. */
#pragma once

#include <stdio.h>

#include "cli/logs/history.h"
#include "cli/util/json.h"

/* These print labelled lines, or none for a job that has nothing to tell. */
void sleep_print_totals(FILE *out, const struct sleep_stats *sleep);
void sleep_print_host_bytes(FILE *out, const struct device_stats *stats,
			    const char *moment);

/* Adds the device's bytes on the host, and its process's `sleep`. */
void sleep_add_json(struct json row, const struct process_device *device);
