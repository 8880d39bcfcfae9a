/*
 * page_copy.h: the host's copy of a sleeping page. It takes the place of the
 * handle in the table of pages, and like one, differs from its neighbours.
 * Nothing here needs the lock.
 */
#pragma once

#include "driver/staging.h"
#include "driver/vmm.h"

/* For a page at that address whose bytes all have one value. It is free. */
CUmemGenericAllocationHandle page_copy_uniform(uint64_t address, uint8_t value);

/*
 * Adds the next piece of the page at an address. Returns NULL, or why the host
 * has no room. A copy that is left unfinished must be dropped.
 */
const char *page_copy_add(uint64_t address, uint64_t page_bytes,
			  uint64_t offset, const void *piece,
			  CUmemGenericAllocationHandle *copy);

/* Queues the copy for the page that is mapped at an address. */
CUresult page_copy_restore(CUmemGenericAllocationHandle copy,
			   struct staging *staging, uint64_t address);

void page_copy_drop(CUmemGenericAllocationHandle copy, uint64_t page_bytes);

/* A copy for the caller to fill, outside the host's limits; or 0. */
CUmemGenericAllocationHandle page_copy_make_uncounted(uint64_t page_bytes);
void *page_copy_bytes(CUmemGenericAllocationHandle copy);
void page_copy_drop_uncounted(CUmemGenericAllocationHandle copy,
			      uint64_t page_bytes);
