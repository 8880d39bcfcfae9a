/*
 * context.h: the calls that start and end contexts, streams, captures and
 * peer access. Each behaves as the driver's.
 */
#pragma once

#include "driver/driver.h"

CUresult lifecycle_retain_primary(CUcontext *context, CUdevice ordinal);

/* `end` is the driver's release or reset, in the ABI that the job asked for. */
CUresult lifecycle_end_primary(CUdevice ordinal, CUresult (*end)(CUdevice),
			       bool is_reset);
CUresult lifecycle_destroy_context(CUcontext context);
CUresult lifecycle_destroy_stream(CUstream stream);
CUresult lifecycle_enable_peer(CUcontext peer, unsigned flags);

CUresult lifecycle_begin_capture(CUstream stream, CUstreamCaptureMode mode,
				 CUresult (*begin)(void *argument),
				 void *argument);
CUresult lifecycle_end_capture(CUstream stream, CUgraph *graph);
