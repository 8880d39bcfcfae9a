/* read_snapshot.h: reads the tensors of a PyTorch memory snapshot. */
#pragma once

#include "cli/trace/pickle.h"

/*
 * The blocks that were live when recording began come first. An event's `line`
 * is its place in its device's list, from 1, and a block's id is its address,
 * with the device in the highest six bits.
 */
bool trace_read_snapshot(const struct pickle *pickle, struct trace *trace,
			 struct trace_error *error);
