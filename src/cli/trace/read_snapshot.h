/* read_snapshot.h: reads the tensors of a PyTorch memory snapshot. */
#pragma once

#include <stdio.h>

#include "cli/trace/trace.h"

/*
 * The blocks that were live when recording began come first. An event's `line`
 * is its place in its device's list, from 1. `peak_reserved_bytes` is the most
 * that PyTorch's own allocator held on any one device.
 */
bool trace_read_snapshot(FILE *file, struct trace *trace,
			 uint64_t *peak_reserved_bytes,
			 struct trace_error *error);
