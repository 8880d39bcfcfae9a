/* read_csv.h: reads the trace format that POOL_TRACE writes. */
#pragma once

#include <stdio.h>

#include "cli/trace/trace.h"

/* On success the caller owns `trace`. Otherwise `error` says why. */
bool trace_read_csv(FILE *file, struct trace *trace, struct trace_error *error);
