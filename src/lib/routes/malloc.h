/*
 * malloc.h: allocations, frees and memory queries, from start to end. Each
 * function behaves as the driver call that it is named for.
 */
#pragma once

#include "driver/driver.h"

CUresult request_alloc(CUdeviceptr *address, size_t size_bytes);
CUresult request_alloc_pitch(CUdeviceptr *address, size_t *pitch_bytes,
			     size_t width_bytes, size_t height,
			     unsigned element_bytes);
CUresult request_alloc_managed(CUdeviceptr *address, size_t size_bytes,
			       unsigned flags);

/* With a NULL pool, from the device's current one. */
CUresult request_alloc_ordered(CUdeviceptr *address, size_t size_bytes,
			       CUmemoryPool pool, CUstream stream);

CUresult request_free(CUdeviceptr address);
CUresult request_free_ordered(CUdeviceptr address, CUstream stream);

CUresult request_memory_info(size_t *free_bytes, size_t *total_bytes);
CUresult request_total_memory(size_t *total_bytes, CUdevice ordinal);

/*
 * Makes a call that takes an unknown amount of memory, and repeats it while
 * room can be made. A negative ordinal means the current device.
 */
CUresult request_with_room(int ordinal, CUresult (*call)(void *argument),
			   void *argument);

/* Whether any thread is inside request_alloc() or request_free(). */
bool request_is_under_way(void);
