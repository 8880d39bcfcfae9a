/*
 * vmm.h: pages of device memory, and the addresses that they are mapped at.
 *
 * Each page is its own handle, so any free page can move. Nothing here waits
 * for the device or knows what is in use: that is the caller's job, as is the
 * lock.
 */
#pragma once

#include "driver/driver.h"

struct vmm {
	CUmemAllocationProp properties;
	uint64_t page_bytes;
	bool has_mapped; /* Whether these properties are known to work. */
	/* The devices that may use the pages, starting with the owner. */
	CUmemAccessDesc *access;
	size_t access_count;
};

/* A reserved range of addresses. */
struct va_range {
	uint64_t start;
	uint64_t size_bytes;
	CUmemGenericAllocationHandle *pages; /* 0 where none is mapped. */
};

/*
 * Returns NULL, or why this device cannot be used. It takes no memory. A page
 * is `page_bytes`, a power of two, unless the card's own are larger.
 */
const char *vmm_open(struct vmm *vmm, int device, uint64_t page_bytes);
void vmm_close(struct vmm *vmm);

/* The page that is mapped at an address, or 0. */
static inline CUmemGenericAllocationHandle *
vmm_page_at(const struct vmm *vmm, const struct va_range *va, uint64_t address)
{
	return &va->pages[(address - va->start) / vmm->page_bytes];
}

/* Reserves `wanted_bytes`, or as much of it as it can down to `least_bytes`. */
CUresult vmm_reserve(const struct vmm *vmm, struct va_range *va,
		     uint64_t wanted_bytes, uint64_t least_bytes);
void vmm_unreserve(struct va_range *va);

CUresult vmm_create(const struct vmm *vmm, uint64_t size_bytes,
		    CUmemGenericAllocationHandle *page);

/* False if the driver would not take the page back. */
bool vmm_release(CUmemGenericAllocationHandle page);

/* Maps pages in a row and makes them usable: all of them, or none. */
CUresult vmm_map(struct vmm *vmm, struct va_range *va, uint64_t start,
		 const CUmemGenericAllocationHandle *pages, size_t count);

/* Undoes vmm_map(). */
void vmm_unmap(const struct vmm *vmm, struct va_range *va, uint64_t start,
	       uint64_t size_bytes);

/* The caller then owns `page`. */
CUresult vmm_unmap_page(const struct vmm *vmm, struct va_range *va,
			uint64_t address, CUmemGenericAllocationHandle *page);

/*
 * Some cards advertise RDMA and then refuse it. After a first failure this
 * drops the flag, and returns true to ask for another try.
 */
bool vmm_simplify(struct vmm *vmm, CUresult failure);

/* Lets another device use the pages that are mapped from now on. */
CUresult vmm_add_device(struct vmm *vmm, int device);
void vmm_remove_device(struct vmm *vmm, int device);

/* Applies the list of devices to the pages that a space has already. */
CUresult vmm_refresh_access(const struct vmm *vmm, const struct va_range *va);
