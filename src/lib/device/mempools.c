#include "device/mempools.h"

#include <stdlib.h>

#include "device/exports.h"
#include "device/pending_frees.h"
#include "device/setup.h"
#include "driver/capture.h"
#include "driver/fence.h"

/* It is held across queries and trims, which do not wait for the device. */
static struct mutex lock = MUTEX(LOCK_TABLE);
static struct mempool *_Atomic mempools; /* Appended to under the lock. */

/* Needs no lock. */
static struct mempool *
find_by_handle(CUmemoryPool handle)
{
	for (struct mempool *mempool = mempools; mempool;
	     mempool = mempool->next)
		if (mempool->live_handle == handle)
			return mempool;
	return NULL;
}

static struct mempool *
find_graphs_locked(const struct device *device)
{
	for (struct mempool *mempool = mempools; mempool;
	     mempool = mempool->next)
		if (!mempool->handle && mempool->device == device)
			return mempool;
	return NULL;
}

/* A destroyed pool's record is used again once it is charged for nothing. */
static struct mempool *
blank_locked(void)
{
	struct mempool *_Atomic *end = &mempools;
	for (struct mempool *mempool = mempools; mempool;
	     mempool = mempool->next) {
		if (mempool->is_destroyed && mempool->used_bytes == 0 &&
		    mempool->charged_bytes == 0)
			return mempool;
		end = &mempool->next;
	}
	*end = calloc(1, sizeof(struct mempool));
	return *end;
}

static CUresult
add(CUmemoryPool handle, struct device *device, bool is_served,
    struct mempool **out)
{
	mutex_lock(&lock);
	struct mempool *mempool =
		handle ? find_by_handle(handle) : find_graphs_locked(device);
	if (!mempool && (mempool = blank_locked())) {
		mempool->handle = handle;
		mempool->device = device;
		mempool->is_served = is_served;
		mempool->is_destroyed = false;
		mempool->live_handle = handle;
	}
	mutex_unlock(&lock);
	*out = mempool;
	return mempool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult
mempool_register(CUmemoryPool handle, struct device *device,
		 struct mempool **mempool)
{
	return add(handle, device, false, mempool);
}

CUresult
mempool_of_graphs(struct device *device, struct mempool **mempool)
{
	return add(NULL, device, false, mempool);
}

/* A pool that the job did not create is some device's default, or imported. */
static CUresult
add_unseen(CUmemoryPool handle, struct mempool **mempool)
{
	int count = 0;
	CUresult result = driver.device_count(&count);
	for (int ordinal = 0; ordinal < count; ordinal++) {
		CUmemoryPool default_pool;
		if (driver.mempool_default(&default_pool, ordinal) !=
			    CUDA_SUCCESS ||
		    default_pool != handle)
			continue;
		struct device *device;
		result = device_get(ordinal, &device);
		return result == CUDA_SUCCESS
			       ? add(handle, device, device->pools_ordered,
				     mempool)
			       : result;
	}
	*mempool = NULL;
	return result;
}

static CUresult
get_by_handle(CUmemoryPool handle, struct mempool **mempool)
{
	*mempool = find_by_handle(handle);
	return *mempool ? CUDA_SUCCESS : add_unseen(handle, mempool);
}

CUresult
mempool_find(CUmemoryPool handle, int ordinal, struct mempool **mempool)
{
	if (handle)
		return get_by_handle(handle, mempool);

	struct device *device;
	CUresult result = device_get(ordinal, &device);
	if (result != CUDA_SUCCESS || (*mempool = device->current_mempool))
		return result;
	result = driver.mempool_current(&handle, ordinal);
	if (result == CUDA_SUCCESS)
		result = get_by_handle(handle, mempool);
	if (result == CUDA_SUCCESS)
		device->current_mempool = *mempool;
	return result;
}

/* Follow it with commit_locked(). */
static uint64_t
reserved_bytes_locked(struct mempool *mempool)
{
	mempool->is_refreshing = true;
	if (mempool->is_destroyed)
		return mempool->charged_bytes;
	cuuint64_t bytes;
	CUresult result =
		mempool->handle
			? driver.mempool_attribute(
				  mempool->handle,
				  CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes)
			: driver.graph_attribute(
				  mempool->device->ordinal,
				  CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
				  &bytes);
	if (result != CUDA_SUCCESS)
		bytes = max_u64(mempool->charged_bytes, mempool->used_bytes);
	return max_u64(bytes, mempool->promised_bytes);
}

/* Ends a reservation, and makes the charge what the driver reports. */
static void
commit_locked(struct mempool *mempool, uint64_t reserved_bytes,
	      uint64_t now_bytes)
{
	struct budget *budget = &mempool->device->budget;
	if (now_bytes < mempool->charged_bytes)
		budget_release(budget, mempool->charged_bytes - now_bytes);
	budget_commit(budget, reserved_bytes,
		      sub_saturating(now_bytes, mempool->charged_bytes));
	mempool->charged_bytes = now_bytes;
	mempool->is_refreshing = false;
}

static void
refresh_locked(struct mempool *mempool)
{
	commit_locked(mempool, 0, reserved_bytes_locked(mempool));
}

/*
 * A destroyed pool keeps all its memory until its last block is freed, and the
 * streams have got to every free. Returns what is left to those frees.
 */
static uint64_t
hand_over_locked(struct mempool *mempool)
{
	uint64_t bytes = mempool->is_destroyed && mempool->used_bytes == 0
				 ? mempool->charged_bytes
				 : 0;
	mempool->charged_bytes -= bytes;
	return bytes;
}

static void
credit_later(struct device *device, CUcontext context, uint64_t bytes)
{
	if (bytes == 0)
		return;
	struct stream_ref whole = {.context = context};
	if (context || (stream_ref_of_thread(&whole) == CUDA_SUCCESS))
		pending_frees_add(device, &whole, bytes);
	else
		budget_release(&device->budget, bytes);
}

void
mempool_note_free(struct mempool *mempool, uint64_t size_bytes,
		  const struct stream_ref *stream)
{
	/* This or mempool_destroy() sees the other's write. */
	if (atomic_fetch_sub(&mempool->used_bytes, size_bytes) > size_bytes ||
	    !mempool->is_destroyed)
		return;
	mutex_lock(&lock);
	struct device *device = mempool->device;
	uint64_t bytes = hand_over_locked(mempool);
	mutex_unlock(&lock);
	credit_later(device, stream ? stream->context : NULL, bytes);
}

void
mempool_drop_promise(struct mempool *mempool)
{
	mutex_lock(&lock);
	mempool->promised_bytes = mempool->used_bytes;
	refresh_locked(mempool);
	mutex_unlock(&lock);
}

enum trim {
	TRIM_NOTHING,
	TRIM_TO_THRESHOLD,
	TRIM_ALL,
};

static void
trim_locked(struct mempool *mempool, enum trim trim)
{
	cuuint64_t kept_bytes = 0;
	if (trim == TRIM_NOTHING)
		return;
	if (mempool->handle) {
		if (trim == TRIM_ALL ||
		    driver.mempool_attribute(mempool->handle,
					     CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
					     &kept_bytes) == CUDA_SUCCESS)
			driver.mempool_trim(mempool->handle, kept_bytes);
	} else if (trim == TRIM_ALL && !capture_is_under_way()) {
		driver.graph_trim(mempool->device->ordinal);
		mempool->promised_bytes = mempool->used_bytes;
	}
}

CUresult
mempool_destroy(CUmemoryPool handle)
{
	/* Under the lock, so that no other thread queries a dead handle. */
	mutex_lock(&lock);
	struct mempool *mempool = handle ? find_by_handle(handle) : NULL;
	struct device *device = mempool ? mempool->device : NULL;
	if (device && !mempool->is_served) {
		trim_locked(mempool, TRIM_ALL);
		refresh_locked(mempool);
	}
	CUresult result = driver.mempool_destroy(handle);
	uint64_t bytes = 0;
	if (mempool && result == CUDA_SUCCESS) {
		mempool->live_handle = NULL;
		mempool->is_destroyed = true;
		bytes = hand_over_locked(mempool);
	}
	if (device)
		device->current_mempool = NULL;
	mutex_unlock(&lock);
	credit_later(device, NULL, bytes);
	return result;
}

static uint64_t
trim_all(struct device *device, enum trim trim)
{
	exports_collect();
	uint64_t spare_bytes = pending_frees_collect(device);
	mutex_lock(&lock);
	for (struct mempool *mempool = mempools; mempool;
	     mempool = mempool->next) {
		struct context_guard guard;
		if (mempool->device != device || mempool->is_served ||
		    mempool->is_destroyed ||
		    context_enter(&guard, NULL) != CUDA_SUCCESS)
			continue;
		if (mempool->charged_bytes > mempool->used_bytes)
			trim_locked(mempool, trim);
		refresh_locked(mempool);
		context_leave(&guard);
		spare_bytes += sub_saturating(mempool->charged_bytes,
					      mempool->used_bytes);
	}
	mutex_unlock(&lock);
	return spare_bytes;
}

uint64_t
mempool_refresh(struct device *device)
{
	return trim_all(device, TRIM_NOTHING);
}

void
mempool_trim_idle(struct device *device)
{
	trim_all(device, TRIM_TO_THRESHOLD);
}

bool
mempool_make_room(struct device *device, CUcontext context, bool may_wait)
{
	uint64_t spare_bytes = mempool_refresh(device);
	if (spare_bytes == 0)
		return false;
	if (may_wait && context)
		fence_finish(context, NULL);
	return trim_all(device, TRIM_ALL) < spare_bytes;
}

/* How far the cap is passed, now that the pool has that much. */
static uint64_t
excess_bytes_locked(const struct mempool *mempool, uint64_t now_bytes,
		    uint64_t reserved_bytes)
{
	const struct budget *budget = &mempool->device->budget;
	if (!budget_is_capped(budget))
		return 0;
	return sub_saturating(budget->charged_bytes + now_bytes,
			      mempool->charged_bytes + reserved_bytes +
				      budget_allowance_bytes(budget));
}

/* Gives back what our own pool can without a wait. */
static void
release_ready_memory(struct pool *pool, const struct stream_ref *stream,
		     uint64_t wanted_bytes)
{
	for (enum pool_step step = POOL_COLLECT_FREES;
	     step <= POOL_EVICT_PAGES && wanted_bytes > 0; step++)
		pool_reclaim_step(pool, step, stream, &wanted_bytes);
}

/*
 * Only the driver knows whether a request will grow its pool. If one turns out
 * to break the cap, free memory makes way; failing that, the block is taken
 * back, which means waiting for its stream.
 */
static CUresult
hold_to_cap_may_unlock(struct mempool *mempool, CUdeviceptr address,
		       const struct stream_ref *stream, uint64_t reserved_bytes,
		       uint64_t *now_bytes)
{
	if (!mempool->handle ||
	    excess_bytes_locked(mempool, *now_bytes, reserved_bytes) == 0)
		return CUDA_SUCCESS;
	trim_locked(mempool, TRIM_ALL);
	uint64_t excess_bytes = excess_bytes_locked(
		mempool, reserved_bytes_locked(mempool), reserved_bytes);
	mutex_unlock(&lock);
	pending_frees_collect(mempool->device);
	release_ready_memory(mempool->device->pool, stream, excess_bytes);
	mutex_lock(&lock);
	*now_bytes = reserved_bytes_locked(mempool);
	if (excess_bytes_locked(mempool, *now_bytes, reserved_bytes) == 0 ||
	    driver.mem_free_async(address, stream->handle) != CUDA_SUCCESS)
		return CUDA_SUCCESS;

	mutex_unlock(&lock);
	fence_finish(stream->context, stream->handle);
	mutex_lock(&lock);
	trim_locked(mempool, TRIM_ALL);
	*now_bytes = reserved_bytes_locked(mempool);
	return CUDA_ERROR_OUT_OF_MEMORY;
}

bool
mempool_is_unchanged(const struct mempool *mempool)
{
	/*
	 * A refresh that is under way may have an answer from before the
	 * caller's allocation. One that begins later will see that allocation.
	 */
	cuuint64_t bytes;
	if (!mempool->handle || mempool->is_refreshing ||
	    driver.mempool_attribute(mempool->handle,
				     CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
				     &bytes) != CUDA_SUCCESS ||
	    bytes != mempool->charged_bytes)
		return false;
	const struct budget *budget = &mempool->device->budget;
	return !budget_is_capped(budget) ||
	       budget->charged_bytes <= budget_allowance_bytes(budget);
}

/* Takes a part of what the pool is charged for already, with no lock. */
static bool
use_charged(struct mempool *mempool, uint64_t size_bytes)
{
	uint64_t used_bytes = mempool->used_bytes;
	while (size_bytes <= sub_saturating(mempool->charged_bytes, used_bytes))
		if (atomic_compare_exchange_weak(&mempool->used_bytes,
						 &used_bytes,
						 used_bytes + size_bytes))
			return true;
	return false;
}

bool
mempool_reserve(struct mempool *mempool, uint64_t size_bytes,
		uint64_t *reserved_bytes)
{
	struct budget *budget = &mempool->device->budget;
	if (budget_is_capped(budget) && size_bytes > budget->cap_bytes)
		return false;

	/* With little room, it matters whether the driver has trimmed it. */
	bool needs_refresh = size_bytes > budget_available_bytes(budget) &&
			     !mempool_is_unchanged(mempool);
	*reserved_bytes = 0;
	if (!needs_refresh && use_charged(mempool, size_bytes))
		return true;

	mutex_lock(&lock);
	if (size_bytes > budget_available_bytes(budget))
		refresh_locked(mempool);
	uint64_t used_bytes =
		atomic_fetch_add(&mempool->used_bytes, size_bytes) + size_bytes;
	*reserved_bytes = min_u64(
		size_bytes, sub_saturating(used_bytes, mempool->charged_bytes));
	bool fits = budget_reserve(budget, *reserved_bytes);
	if (!fits)
		mempool->used_bytes -= size_bytes;
	mutex_unlock(&lock);
	return fits;
}

CUresult
mempool_commit(struct mempool *mempool, uint64_t size_bytes,
	       uint64_t reserved_bytes, CUresult result, CUdeviceptr address,
	       const struct stream_ref *stream)
{
	mutex_lock(&lock);
	if (result == CUDA_SUCCESS && !mempool->handle)
		mempool->promised_bytes =
			max_u64(mempool->promised_bytes, mempool->used_bytes);
	uint64_t now_bytes = reserved_bytes_locked(mempool);
	if (result == CUDA_SUCCESS)
		result = hold_to_cap_may_unlock(mempool, address, stream,
						reserved_bytes, &now_bytes);
	if (result != CUDA_SUCCESS)
		mempool->used_bytes -= size_bytes;
	commit_locked(mempool, reserved_bytes, now_bytes);
	mutex_unlock(&lock);
	return result;
}
