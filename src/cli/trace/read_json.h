/* read_json.h: reads a profiler's trace, or a snapshot that was saved as JSON.
 */
#pragma once

#include "cli/trace/trace.h"

bool trace_read_json(FILE *file, struct trace *trace,
		     struct trace_error *error);
