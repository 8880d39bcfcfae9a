/*
 * A control that allocates nothing. It shows what a workload's own loop costs,
 * and how well two threads can scale on the machine.
 */
#include "allocator.h"

void
allocator_start()
{
}

void *
allocator_take(size_t bytes, cudaStream_t)
{
	return reinterpret_cast<void *>(bytes);
}

void
allocator_give(void *, size_t, cudaStream_t)
{
}
