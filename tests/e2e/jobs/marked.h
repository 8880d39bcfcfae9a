/* marked.h: blocks whose every page is told from every other by its bytes. */
#pragma once

#include "job.h"

/* A test kernel of simgpu.h, by a launch through the driver. */
CUresult marked_launch(const char *kernel, uint64_t first, uint64_t second,
		       uint64_t third, CUstream stream);

/* A kernel writes a few bytes of each 2 MiB, and the last ones. It is waited
 * for. */
void marked_write(void *block, size_t size_bytes, uint64_t seed);
void marked_expect(const void *block, size_t size_bytes, uint64_t seed);
