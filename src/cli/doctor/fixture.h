/*
 * fixture.h: what the checks work with. A call that fails here ends the check,
 * and memory from here is given back after it.
 */
#pragma once

#include "base/units.h"
#include "cli/doctor/worker.h"
#include "vrampool.h"

/* One size for each way that the pool keeps a block. */
#define BENCH_SIZE_COUNT 3
extern const size_t bench_sizes[BENCH_SIZE_COUNT];

uint64_t bench_page_bytes(void);
CUdeviceptr bench_block(size_t size_bytes);
CUdeviceptr bench_reserve(size_t page_count);
CUmemGenericAllocationHandle bench_handle(size_t page_count);

/* A reservation with a usable page of its own at each place. */
CUdeviceptr bench_pages(size_t page_count);
CUresult bench_grant(CUdeviceptr start, size_t size_bytes, int ordinal);

/* These belong to the current context. The stream is non-blocking. */
CUstream bench_stream(void);
CUevent bench_event(void);

/* Makes the other card's context current; bench_clear() undoes that. */
CUcontext bench_use_other_card(void);

/* Queues a fill that stays pending for a while, or until it is waited for. */
void bench_slow_fill(CUstream stream, CUdeviceptr start, size_t size_bytes,
		     int value);

/* The same by the kernel alone, which does nothing on the simulator. */
void bench_slow_kernel(CUstream stream, CUdeviceptr start, size_t size_bytes,
		       int value);

void bench_fill(CUdeviceptr start, size_t size_bytes, int value);
bool bench_holds(CUdeviceptr start, size_t size_bytes, int value);
bool bench_is_pending(CUstream stream);
bool bench_card_is_full(void);

/* A function of the preloaded library. */
void *bench_pool_function(const char *name);
#define POOL_FUNCTION(name) ((__typeof__(name) *)bench_pool_function(#name))
struct vrampool_stats bench_pool_stats(void);

void bench_clear(void);
