/* launch.h: the calls that queue a kernel, a host function or a signal. */
#pragma once

#include "stream.h"

/* Checks a launch in `context`. The caller releases the work's launch. */
CUresult launch_describe(const CUDA_KERNEL_NODE_PARAMS_v1 *request,
			 struct context *context, struct work *work);
