/*
 * handles.h: the job's own allocation handles, and their mappings. What a
 * handle names is charged until its references, mappings, bindings and exports
 * are gone.
 *
 * The driver's calls may wait for the GPU or for other ranks, so no lock is
 * held across them. A record leaves its table before such a call instead,
 * because another thread may get the same handle or address at once.
 */
#pragma once

#include "base/hash.h"
#include "base/interval_set.h"
#include "device/events.h"
#include "device/exports.h"
#include "routes/hold.h"

struct handle {
	struct hold hold;
	/* Constant. An import or a multicast object has no device to charge. */
	struct device *device;
	struct allocation allocation;
	/* Guarded by the lock in handles.c. */
	struct hash_link link; /* In the table while it has a reference. */
	size_t reference_count;
	struct export *exports; /* Guarded by the lock in exports.c. */
};

/* A record with no device and one hold, or NULL without host memory. */
struct handle *handle_new(void);

/* Gives the record's hold to the reference that the driver has just made. */
void handle_add(struct handle *handle, CUmemGenericAllocationHandle value);

/* These give a new hold, or NULL. `end` gets the end of the mapping. */
struct hold *handle_hold(CUmemGenericAllocationHandle value);
struct hold *handle_hold_at(uint64_t address, uint64_t *end);

/* These behave as the driver's calls of the same names. */
CUresult handle_release(CUmemGenericAllocationHandle value);
CUresult handle_retain(CUmemGenericAllocationHandle *value, void *address);
CUresult handle_map(CUdeviceptr address, size_t size_bytes, size_t offset,
		    CUmemGenericAllocationHandle value,
		    unsigned long long flags);
CUresult handle_unmap(CUdeviceptr address, size_t size_bytes);
