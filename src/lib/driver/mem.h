/* mem.h: memory from cuMemAlloc, for the `driver` backing. */
#pragma once

#include "base/units.h"
#include "driver/driver.h"

/* The driver rounds blocks over half of this up to a multiple of it. */
#define NATIVE_PAGE_BYTES (2 * MIB)

/* What a block of that size costs the card, as far as can be known. */
uint64_t native_cost_bytes(uint64_t size_bytes);

CUresult native_alloc(CUcontext context, uint64_t size_bytes, uint64_t *start);

/*
 * Frees memory that no queued work uses. Where the device has stream-ordered
 * frees it asks for no wait. Elsewhere it waits for the device, and fails
 * during a capture.
 */
CUresult native_free(CUcontext context, uint64_t start);
