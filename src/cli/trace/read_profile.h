/* read_profile.h: reads the memory events of a trace of PyTorch's profiler. */
#pragma once

#include <yyjson.h>

#include "cli/trace/trace.h"

/* An event's `line` is its place in the list `events`, from 1. */
bool trace_read_profile(yyjson_val *events, struct trace *trace,
			struct trace_error *error);
