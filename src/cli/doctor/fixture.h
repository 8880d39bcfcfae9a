/*
 * fixture.h: what the checks work with. A call that fails here ends the check,
 * and memory from here is given back after it.
 */
#pragma once

#include "base/units.h"
#include "cli/doctor/expect.h"
#include "vrampool.h"

/* One size for each way that the pool keeps a block. */
#define FIXTURE_SIZE_COUNT 3
extern const size_t fixture_sizes[FIXTURE_SIZE_COUNT];

uint64_t fixture_page_bytes(void);
CUdeviceptr fixture_block(size_t size_bytes);
CUdeviceptr fixture_reserve(size_t page_count);
CUmemGenericAllocationHandle fixture_handle(size_t page_count);
CUmemGenericAllocationHandle fixture_host_page(void);

/* A reservation with a usable page of its own at each place. */
CUdeviceptr fixture_pages(size_t page_count);
CUresult fixture_set_access(CUdeviceptr start, size_t size_bytes, int ordinal);

/* These belong to the current context. The stream is non-blocking. */
CUstream fixture_stream(void);
CUevent fixture_event(void);

/* Makes the other card's context current; fixture_clear() undoes that. */
CUcontext fixture_use_other_card(void);

/* Queues a fill that stays pending for a while, or until it is waited for. */
void fixture_slow_fill(CUstream stream, CUdeviceptr start, size_t size_bytes,
		       int value);

/* The same by the kernel alone, which does nothing on the simulator. */
void fixture_slow_kernel(CUstream stream, CUdeviceptr start, size_t size_bytes,
			 int value);

void fixture_fill(CUdeviceptr start, size_t size_bytes, int value);
bool fixture_holds(CUdeviceptr start, size_t size_bytes, int value);
bool fixture_is_pending(CUstream stream);

/* A function of the preloaded library. */
void *fixture_pool_function(const char *name);
#define POOL_FUNCTION(name) ((__typeof__(name) *)fixture_pool_function(#name))
struct vrampool_stats fixture_pool_stats(void);

void fixture_clear(void);
