/*
 * allocator.h: the allocator under test. Each file of allocators/ implements
 * this, and is linked with the workloads into a program of its own.
 */
#pragma once

#include <cstddef>
#include <cuda_runtime_api.h>

/* Called once, when device 0 has a context. */
void allocator_start();

/* NULL means out of memory. Any other failure ends the program. */
void *allocator_take(size_t bytes, cudaStream_t stream);

void allocator_give(void *block, size_t bytes, cudaStream_t stream);
