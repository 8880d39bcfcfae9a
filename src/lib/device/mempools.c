/* The records of CUDA's memory pools, and what they are charged. */
#include "device/mempools.h"

#include <stdlib.h>

#include "base/units.h"
#include "device/pending_frees.h"
#include "device/unpooled.h"
#include "driver/capture.h"
#include "reclaim/retry.h"
#include "stats/holders.h"

/* It is held across queries and trims, which do not wait for the device. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list mempools = {&mempools, &mempools};

/* Records are never freed, so threads may remember one without the lock. */
static _Thread_local struct mempool *recent_default
	__attribute__((tls_model("initial-exec")));

static struct mempool *
find_locked(CUmemoryPool handle, const struct device *device)
{
	LIST_FOR_EACH (link, &mempools) {
		struct mempool *mempool =
			CONTAINER_OF(link, struct mempool, link);
		if (mempool->handle == handle && !mempool->is_destroyed &&
		    (handle || mempool->device == device))
			return mempool;
	}
	return NULL;
}

/* A destroyed pool's record is used again once its last block is freed. */
static struct mempool *
blank_locked(void)
{
	LIST_FOR_EACH (link, &mempools) {
		struct mempool *mempool =
			CONTAINER_OF(link, struct mempool, link);
		if (mempool->is_destroyed && mempool->used_bytes == 0) {
			list_remove(link);
			return mempool;
		}
	}
	return malloc(sizeof(struct mempool));
}

static CUresult
add(CUmemoryPool handle, struct device *device, bool is_served,
    struct mempool **out)
{
	pthread_mutex_lock(&lock);
	struct mempool *mempool = find_locked(handle, device);
	if (!mempool && (mempool = blank_locked())) {
		*mempool = (struct mempool){handle, device,
					    .is_served = is_served};
		list_append(&mempools, &mempool->link);
	}
	pthread_mutex_unlock(&lock);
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
	if (recent_default && recent_default->handle == handle) {
		*mempool = recent_default;
		return CUDA_SUCCESS;
	}
	pthread_mutex_lock(&lock);
	*mempool = find_locked(handle, NULL);
	pthread_mutex_unlock(&lock);
	if (*mempool && (*mempool)->is_served)
		recent_default = *mempool;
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

static uint64_t
reserved_bytes_locked(const struct mempool *mempool)
{
	if (mempool->is_destroyed)
		return mempool->used_bytes;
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
settle_locked(struct mempool *mempool, uint64_t reserved_bytes,
	      uint64_t now_bytes)
{
	struct budget *budget = &mempool->device->budget;
	if (now_bytes < mempool->charged_bytes)
		budget_release(budget, mempool->charged_bytes - now_bytes);
	budget_commit(budget, reserved_bytes,
		      sub_saturating(now_bytes, mempool->charged_bytes));
	mempool->charged_bytes = now_bytes;
}

static void
refresh_locked(struct mempool *mempool)
{
	settle_locked(mempool, 0, reserved_bytes_locked(mempool));
}

void
mempool_note_free(struct mempool *mempool, uint64_t size_bytes)
{
	pthread_mutex_lock(&lock);
	mempool->used_bytes -= size_bytes;
	if (mempool->is_destroyed)
		refresh_locked(mempool);
	pthread_mutex_unlock(&lock);
}

void
mempool_drop_promise(struct mempool *mempool)
{
	pthread_mutex_lock(&lock);
	mempool->promised_bytes = mempool->used_bytes;
	refresh_locked(mempool);
	pthread_mutex_unlock(&lock);
}

CUresult
mempool_destroy(CUmemoryPool handle)
{
	/* Under the lock, so that no other thread queries a dead handle. */
	pthread_mutex_lock(&lock);
	CUresult result = driver.mempool_destroy(handle);
	struct mempool *mempool =
		result == CUDA_SUCCESS ? find_locked(handle, NULL) : NULL;
	if (mempool)
		mempool->is_destroyed = true;
	if (mempool && mempool->device) {
		refresh_locked(mempool);
		mempool->device->current_mempool = NULL;
	}
	pthread_mutex_unlock(&lock);
	return result;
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
	if (trim == TRIM_NOTHING || mempool->is_destroyed)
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

static uint64_t
visit_all(struct device *device, enum trim trim)
{
	uint64_t spare_bytes = pending_frees_collect(device);
	pthread_mutex_lock(&lock);
	LIST_FOR_EACH (link, &mempools) {
		struct mempool *mempool =
			CONTAINER_OF(link, struct mempool, link);
		struct context_guard guard;
		if (mempool->device != device || mempool->is_served ||
		    context_enter(&guard, NULL) != CUDA_SUCCESS)
			continue;
		if (mempool->charged_bytes > mempool->used_bytes)
			trim_locked(mempool, trim);
		refresh_locked(mempool);
		context_leave(&guard);
		spare_bytes += sub_saturating(mempool->charged_bytes,
					      mempool->used_bytes);
	}
	pthread_mutex_unlock(&lock);
	return spare_bytes;
}

uint64_t
mempool_refresh(struct device *device)
{
	return visit_all(device, TRIM_NOTHING);
}

void
mempool_trim_idle(struct device *device)
{
	visit_all(device, TRIM_TO_THRESHOLD);
}

bool
mempool_make_room(struct device *device, CUcontext context, bool may_wait)
{
	uint64_t spare_bytes = mempool_refresh(device);
	if (spare_bytes == 0)
		return false;
	if (may_wait && context && capture_exclude()) {
		context_wait(context);
		capture_allow();
	}
	return visit_all(device, TRIM_ALL) < spare_bytes;
}

struct charged_attempt {
	struct attempt attempt;
	struct mempool_call *call;
};

static bool
breaks_cap_locked(const struct mempool *mempool, uint64_t now_bytes,
		  uint64_t reserved_bytes)
{
	const struct budget *budget = &mempool->device->budget;
	return budget_is_capped(budget) &&
	       sub_saturating(budget->charged_bytes + now_bytes,
			      mempool->charged_bytes + reserved_bytes) >
		       budget_allowance_bytes(budget);
}

/*
 * Only the driver knows whether a request will grow its pool. If one turns out
 * to break the cap, the pool is trimmed; failing that, the block is taken back.
 * This may let go of the lock.
 */
static CUresult
hold_to_cap_locked(const struct charged_attempt *charged,
		   uint64_t reserved_bytes, uint64_t *now_bytes)
{
	struct mempool *mempool = charged->call->mempool;
	CUstream stream = charged->attempt.place.handle;
	if (!mempool->handle ||
	    !breaks_cap_locked(mempool, *now_bytes, reserved_bytes))
		return CUDA_SUCCESS;
	trim_locked(mempool, TRIM_ALL);
	*now_bytes = reserved_bytes_locked(mempool);
	if (!breaks_cap_locked(mempool, *now_bytes, reserved_bytes) ||
	    driver.mem_free_async(charged->call->address, stream) !=
		    CUDA_SUCCESS)
		return CUDA_SUCCESS;

	pthread_mutex_unlock(&lock);
	if (capture_exclude()) {
		driver.stream_synchronize(stream);
		capture_allow();
	}
	pthread_mutex_lock(&lock);
	trim_locked(mempool, TRIM_ALL);
	*now_bytes = reserved_bytes_locked(mempool);
	return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult
run_charged(struct attempt *attempt)
{
	struct charged_attempt *charged = (struct charged_attempt *)attempt;
	struct mempool_call *call = charged->call;
	struct mempool *mempool = call->mempool;
	struct budget *budget = &attempt->device->budget;
	if (call->size_bytes > budget->cap_bytes)
		return CUDA_ERROR_OUT_OF_MEMORY;

	pthread_mutex_lock(&lock);
	if (call->size_bytes > budget_available_bytes(budget))
		refresh_locked(mempool);
	uint64_t reserved_bytes =
		min_u64(call->size_bytes,
			sub_saturating(mempool->used_bytes + call->size_bytes,
				       mempool->charged_bytes));
	bool fits = budget_reserve(budget, reserved_bytes);
	if (fits)
		mempool->used_bytes += call->size_bytes;
	pthread_mutex_unlock(&lock);
	if (!fits)
		return CUDA_ERROR_OUT_OF_MEMORY;

	CUresult result = call->run(call);

	pthread_mutex_lock(&lock);
	if (result == CUDA_SUCCESS && !mempool->handle)
		mempool->promised_bytes =
			max_u64(mempool->promised_bytes, mempool->used_bytes);
	uint64_t now_bytes = reserved_bytes_locked(mempool);
	if (result == CUDA_SUCCESS)
		result =
			hold_to_cap_locked(charged, reserved_bytes, &now_bytes);
	if (result != CUDA_SUCCESS)
		mempool->used_bytes -= call->size_bytes;
	settle_locked(mempool, reserved_bytes, now_bytes);
	pthread_mutex_unlock(&lock);
	return result;
}

CUresult
mempool_charge_call(struct mempool_call *call, const struct stream_ref *place)
{
	struct unpooled_block *record = malloc(sizeof(*record));
	if (!record)
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct device *device = call->mempool->device;
	struct charged_attempt charged = {
		{run_charged, device, *place, .size_bytes = call->size_bytes},
		call};
	CUresult result = ladder_climb(&charged.attempt);
	if (result != CUDA_SUCCESS) {
		free(record);
		return result;
	}
	*record = (struct unpooled_block){
		.origin = holders_origin(call->mempool->handle ? ROUTE_ORDERED
							       : ROUTE_GRAPH),
		.device = device,
		.mempool = call->mempool,
		.size_bytes = call->size_bytes};
	unpooled_add(record, call->address, place);
	return CUDA_SUCCESS;
}
