/* readers.h: input and checks for the targets that read the command's files. */
#pragma once

#include <stdio.h>

#include "cli/logs/log_file.h"
#include "cli/trace/trace.h"
#include "fuzz.h"

/* An unnamed file with these bytes, at its start. The caller closes it. */
FILE *open_input(const void *data, size_t size);

/* A trace that was read can be played, and any other has a reason. */
void check_and_destroy_trace(bool is_read, struct trace *trace,
			     const struct trace_error *error);

/* Whatever was read can be reported in each format, and the JSON is valid. */
void check_and_destroy_history(struct history *history);
