/* read_any.h: tells a trace's format by its content, and reads it. */
#pragma once

#include "cli/trace/trace.h"

/* On success the caller owns `trace`. Otherwise `error` says why. */
bool trace_read_any(int descriptor, struct trace *trace,
		    struct trace_error *error);
