/*
 * mempools.h: CUDA's memory pools, and each device's graph memory.
 *
 * The driver grows and trims these unseen, so each is charged for what the
 * driver last said that it had reserved. A default pool that our own pool
 * serves stays empty, and we answer for it.
 */
#pragma once

#include "device/device.h"

/* A record is never freed. That of a destroyed pool may serve a later one. */
struct mempool {
	struct mempool *_Atomic next;

	/* Constant for as long as the pool or any of its blocks lasts. */
	CUmemoryPool handle;   /* NULL for graph memory. */
	struct device *device; /* NULL if its memory is not a card's. */
	bool is_served;

	/* Needs no lock. It includes the allocations that are under way. */
	_Atomic uint64_t used_bytes;

	/* Written under the lock in mempools.c. The atomics are read without.
	 */
	CUmemoryPool _Atomic live_handle; /* NULL once it is destroyed. */
	atomic_bool is_destroyed;
	_Atomic uint64_t charged_bytes;
	/* The driver has been asked, and the answer is not yet the charge. */
	atomic_bool is_refreshing;
	/* A graph takes its memory at launch, but is charged when built. */
	uint64_t promised_bytes;
};

/*
 * The record of a pool; with no handle, of the device's current one. It is NULL
 * for a pool that was imported, or is no pool at all.
 */
CUresult mempool_find(CUmemoryPool handle, int ordinal,
		      struct mempool **mempool);

/* The same, with no call if the answer is this thread's last one. */
static inline CUresult
mempool_get(CUmemoryPool handle, int ordinal, struct mempool **mempool)
{
	const struct device *device = this_thread.device;
	if (!handle && device && device->ordinal == ordinal &&
	    (*mempool = device->current_mempool))
		return CUDA_SUCCESS;
	return mempool_find(handle, ordinal, mempool);
}

static inline bool
mempool_is_on_card(const CUmemPoolProps *properties)
{
	return properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
	       driver_device_at(properties->location) >= 0;
}

void mempool_note_free(struct mempool *mempool, uint64_t size_bytes,
		       const struct stream_ref *stream);

/* Brings a device's charges up to date. Returns what its pools hold free. */
uint64_t mempool_refresh(struct device *device);

/* Trims a device's pools, after waiting for `context` if it may. */
bool mempool_make_room(struct device *device, CUcontext context, bool may_wait);

/* Trims each pool to its release threshold, as a synchronisation would. */
void mempool_trim_idle(struct device *device);

CUresult mempool_of_graphs(struct device *device, struct mempool **mempool);
CUresult mempool_register(CUmemoryPool handle, struct device *device,
			  struct mempool **mempool);

/* Behaves as cuMemPoolDestroy. */
CUresult mempool_destroy(CUmemoryPool handle);

/* The driver has trimmed the graph memory. */
void mempool_drop_promise(struct mempool *mempool);

/*
 * These bracket the driver's call that allocates from a pool, or adds a node.
 * The second is given its answer, and returns what the job is to get.
 */
bool mempool_reserve(struct mempool *mempool, uint64_t size_bytes,
		     uint64_t *reserved_bytes);
CUresult mempool_commit(struct mempool *mempool, uint64_t size_bytes,
			uint64_t reserved_bytes, CUresult result,
			CUdeviceptr address, const struct stream_ref *stream);

/*
 * Whether the driver holds just what is charged, within the cap. It takes no
 * lock. If so, a call that reserved nothing and succeeded needs no commit.
 */
bool mempool_is_unchanged(const struct mempool *mempool);
