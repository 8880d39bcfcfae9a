/*
 * vmm.h: pages of device memory, and the addresses that they are mapped at.
 *
 * A page is usually its own handle, so that any free page can move. A large
 * handle has the same entry for each of its pages. Nothing here waits for the
 * device or knows what is in use: that is the caller's job, as is the lock.
 */
#pragma once

#include "driver/driver.h"

#define VMM_DEVICE_LIMIT 64

/* A copy may be used without the lock. */
struct vmm {
	CUmemAllocationProp properties;
	CUmemLocation host; /* For spilled pages, after vmm_open_host(). */
	uint64_t page_bytes;
	bool has_mapped; /* Whether these properties are known to work. */
	/* The devices that may use the pages, starting with the owner. */
	size_t access_count;
	CUmemAccessDesc access[VMM_DEVICE_LIMIT];
};

struct span {
	uint64_t start;
	uint64_t end;
};

static inline uint64_t
span_bytes(struct span span)
{
	return span.end - span.start;
}

static inline bool
span_covers(struct span outer, struct span inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

/* A reserved range of addresses. */
struct va_range {
	uint64_t start;
	uint64_t size_bytes;
	CUmemGenericAllocationHandle *pages; /* 0 where none is mapped. */
};

/*
 * The entry of a page that is not on the card has a tag in its top 16 bits.
 * vmm_create() gives no handle that looks like one.
 */
#define VMM_TAG_MASK (UINT64_C(0xffff) << 48)
#define VMM_TAG_ASLEEP (UINT64_C(0xfffe) << 48)  /* Nothing is mapped. */
#define VMM_TAG_SPILLED (UINT64_C(0xfffd) << 48) /* Host memory is mapped. */
#define VMM_LOWEST_TAG VMM_TAG_SPILLED

static inline bool
vmm_is_spilled(CUmemGenericAllocationHandle entry)
{
	return (entry & VMM_TAG_MASK) == VMM_TAG_SPILLED;
}

static inline bool
vmm_is_asleep(CUmemGenericAllocationHandle entry)
{
	return (entry & VMM_TAG_MASK) == VMM_TAG_ASLEEP;
}

/* Whether the driver has a mapping for it. */
static inline bool
vmm_is_present(CUmemGenericAllocationHandle entry)
{
	return entry && !vmm_is_asleep(entry);
}

static inline bool
vmm_is_on_card(CUmemGenericAllocationHandle entry)
{
	return entry && entry < VMM_LOWEST_TAG;
}

/*
 * Returns NULL, or why this device cannot be used. It takes no memory. A page
 * is `page_bytes`, a power of two, unless the card's own are larger.
 */
const char *vmm_open(struct vmm *vmm, int device, uint64_t page_bytes);

/* The same for pages of host memory. It makes none, since that can crash. */
const char *vmm_open_host(struct vmm *vmm);

/*
 * Whether the driver would give that much now. Its figure of free memory can be
 * too low: it leaves out the page cache on Jetson, and the host's memory on
 * WSL2.
 */
bool vmm_probe(int device, uint64_t size_bytes);
CUresult vmm_probe_for_result(int device, uint64_t size_bytes);

/* The page that is mapped at an address, or 0. */
static inline CUmemGenericAllocationHandle *
vmm_page_at(const struct vmm *vmm, const struct va_range *va, uint64_t address)
{
	return &va->pages[(address - va->start) / vmm->page_bytes];
}

/* Where the handle that is mapped at an address starts and ends. */
struct span vmm_handle_span(const struct vmm *vmm, const struct va_range *va,
			    uint64_t address);

/* The first run of such entries in a span. It is empty if there is none. */
struct span vmm_first_run(const struct vmm *vmm, const struct va_range *va,
			  struct span part,
			  bool (*is_such)(CUmemGenericAllocationHandle entry));

/* The same, of any but holes. */
struct span vmm_first_mapped_run(const struct vmm *vmm,
				 const struct va_range *va, struct span part);

static inline struct span
vmm_span_of(const struct va_range *va)
{
	return (struct span){va->start, va->start + va->size_bytes};
}

/* Reserves `wanted_bytes`, or as much of it as it can down to `least_bytes`. */
CUresult vmm_reserve(const struct vmm *vmm, struct va_range *va,
		     uint64_t wanted_bytes, uint64_t least_bytes);
void vmm_unreserve(struct va_range *va);

CUresult vmm_create(const struct vmm *vmm, uint64_t size_bytes,
		    CUmemGenericAllocationHandle *page);

/* One page of host memory. It is mapped and released by this entry. */
CUresult vmm_create_on_host(const struct vmm *vmm,
			    CUmemGenericAllocationHandle *entry);

/* False if the driver would not take the page back. */
bool vmm_release(CUmemGenericAllocationHandle page);

/*
 * Fills a span with handles of one size and makes them usable: all, or none.
 * These three leave the table of pages alone.
 */
CUresult vmm_map(const struct vmm *vmm, struct span span,
		 const CUmemGenericAllocationHandle *handles,
		 uint64_t handle_bytes);
CUresult vmm_unmap(struct span span);
CUresult vmm_set_access(const struct vmm *vmm, struct span span);

/* If the driver will not undo a failed mapping, `left` gets what remains. */
CUresult vmm_map_noting(const struct vmm *vmm, struct span span,
			const CUmemGenericAllocationHandle *handles,
			uint64_t handle_bytes, struct span *left);

/* Until vmm_set_access(), a write there faults. */
CUresult vmm_set_read_only(const struct vmm *vmm, struct span span);

/* Grants a span to the devices that were added since `copy` was made. */
CUresult vmm_catch_up_access(const struct vmm *vmm, const struct vmm *copy,
			     struct span span);

/* These enter a span's handles in the table, and move them out to `pages`. */
void vmm_enter(struct vmm *vmm, struct va_range *va, struct span span,
	       const CUmemGenericAllocationHandle *handles,
	       uint64_t handle_bytes);
void vmm_withdraw(const struct vmm *vmm, struct va_range *va, struct span span,
		  CUmemGenericAllocationHandle *pages);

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

bool vmm_is_supported(int device);
