/* copy_kernel.h: a kernel that copies. A call that fails ends the check. */
#pragma once

#include "cli/doctor/expect.h"

/* A first launch does this too, which may wait for the device. */
CUfunction copy_kernel_load(bool is_dependent);

void copy_kernel_launch(bool is_dependent, CUstream stream, CUdeviceptr to,
			CUdeviceptr from, uint64_t size_bytes,
			uint64_t delay_ns);
