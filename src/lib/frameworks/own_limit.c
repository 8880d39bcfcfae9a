#include "frameworks/own_limit.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/list.h"
#include "base/message.h"
#include "device/mempools.h"
#include "device/refusal.h"
#include "frameworks/environment.h"
#include "frameworks/overridden.h"
#include "frameworks/own_limit_size.h"

/* A virtual device makes a few, and allocates on one of the first. */
#define STREAM_LIMIT 16

/* One for each allocator. It lasts as long as the process. */
struct own_limit {
	/* Constant. */
	struct own_limit *older;
	struct device *device;
	CUmemoryPool handle;
	enum framework framework;
	uint8_t holder;
	pthread_t maker;

	/* Guarded by lock. */
	uint64_t limit_bytes;
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	int stream_count;
	CUstream streams[STREAM_LIMIT];
};

struct own_limit_charge {
	struct hash_link link;
	struct own_limit *limit;
	uint64_t size_bytes;
};

static struct mutex lock = MUTEX(LOCK_LEAF);
struct own_limit *_Atomic own_limit_newest; /* Written under lock. */
static struct hash charges;                 /* By address. Guarded by lock. */

/* A pool that the framework creates is apart from its arena in any mode. */
static struct device *
device_of_default_pool(CUmemoryPool handle)
{
	struct mempool *mempool;
	CUmemoryPool default_pool;
	return mempool_find(handle, 0, &mempool) == CUDA_SUCCESS && mempool &&
			       mempool->device &&
			       driver.mempool_default(
				       &default_pool,
				       mempool->device->ordinal) ==
				       CUDA_SUCCESS &&
			       default_pool == handle
		       ? mempool->device
		       : NULL;
}

CUresult
own_limit_note_threshold(CUmemoryPool handle, uint64_t threshold_bytes)
{
	uint8_t holder = holders_origin(ROUTE_ORDERED).holder;
	enum framework framework = holders_framework(holder);
	enum allocator_chooser chooser = environment_chooser(framework);
	/* PyTorch's stream-ordered allocator holds its own fraction. */
	struct device *device =
		chooser == CHOSEN_BY_USER || framework == FRAMEWORK_PYTORCH
			? NULL
			: device_of_default_pool(handle);
	if (!device)
		return CUDA_SUCCESS;
	uint64_t limit_bytes =
		own_limit_size_bytes(device, framework, threshold_bytes);
	if (chooser == CHOSEN_BY_SCRIPT) {
		if (limit_bytes != OWN_LIMIT_NONE)
			WARN_ONCE(
				"the job has set %s itself, so the memory limit of %s does not hold, as without vrampool",
				environment_takeover_setting(framework),
				framework_names[framework]);
		return CUDA_SUCCESS;
	}
	overridden_check_arena(device, framework, threshold_bytes);
	/* JAX may yet get one from own_limit_set_jax_fraction(). */
	if (limit_bytes == OWN_LIMIT_NONE && framework != FRAMEWORK_JAX)
		return CUDA_SUCCESS;

	struct own_limit *limit = malloc(sizeof(*limit));
	if (!limit)
		return CUDA_ERROR_OUT_OF_MEMORY;
	mutex_lock(&lock);
	*limit = (struct own_limit){
		.older = own_limit_newest,
		.device = device,
		.handle = handle,
		.framework = framework,
		.holder = holder,
		.maker = pthread_self(),
		.limit_bytes = limit_bytes,
	};
	own_limit_newest = limit;
	mutex_unlock(&lock);
	return CUDA_SUCCESS;
}

void
own_limit_note_stream(CUstream stream)
{
	mutex_lock(&lock);
	struct own_limit *limit = own_limit_newest;
	if (limit->framework == FRAMEWORK_TENSORFLOW &&
	    limit->stream_count < STREAM_LIMIT &&
	    pthread_equal(limit->maker, pthread_self()))
		limit->streams[limit->stream_count++] = stream;
	mutex_unlock(&lock);
}

void
own_limit_set_jax_fraction(int ordinal, const char *text)
{
	struct own_limit *limit = own_limit_newest;
	while (limit && (limit->framework != FRAMEWORK_JAX ||
			 limit->device->ordinal != ordinal))
		limit = limit->older;
	if (!limit)
		return;
	uint64_t limit_bytes = own_limit_size_of_fraction(limit->device, text);
	mutex_lock(&lock);
	limit->limit_bytes = limit_bytes;
	uint64_t peak_bytes = limit->peak_live_bytes;
	mutex_unlock(&lock);
	if (peak_bytes > limit_bytes)
		WARN_ONCE(
			"JAX took %s before vrampool could read its memory_fraction, which allows %s and holds from now on; XLA_CLIENT_MEM_FRACTION holds from the start",
			units_bytes(peak_bytes).text,
			units_bytes(limit_bytes).text);
}

static bool
has_stream_locked(const struct own_limit *limit, CUstream stream)
{
	for (int i = 0; i < limit->stream_count; i++)
		if (limit->streams[i] == stream)
			return true;
	return false;
}

/*
 * TensorFlow's virtual devices share a pool, and the stream tells them apart.
 * A new allocator of JAX's replaces the one before it.
 */
static struct own_limit *
find_locked(uint8_t holder, CUmemoryPool handle, CUstream stream,
	    bool *is_ambiguous)
{
	struct own_limit *found = NULL;
	int count = 0;
	for (struct own_limit *limit = own_limit_newest; limit;
	     limit = limit->older) {
		if (limit->holder != holder || limit->handle != handle)
			continue;
		if (limit->framework == FRAMEWORK_JAX ||
		    has_stream_locked(limit, stream))
			return limit;
		found = limit;
		count++;
	}
	*is_ambiguous = count > 1;
	return *is_ambiguous ? NULL : found;
}

static void
log_refusal(struct device *device, uint64_t size_bytes)
{
	/* The framework has made its context current, for its own request. */
	struct stream_ref current = {0};
	stream_ref_of_thread(&current);
	struct supply supply = supply_measure(device, current.context);
	supply.is_at_frameworks_limit = true;
	device->is_used = true;
	refusal_note(device, size_bytes, &supply);
}

CUresult
own_limit_reserve(CUmemoryPool handle, CUstream stream, uint64_t size_bytes,
		  struct own_limit_charge **charge)
{
	*charge = NULL;
	if (size_bytes == 0)
		return CUDA_SUCCESS;
	uint8_t holder = holders_origin(ROUTE_ORDERED).holder;
	struct own_limit_charge *record = malloc(sizeof(*record));
	if (!record)
		return CUDA_ERROR_OUT_OF_MEMORY;

	bool is_ambiguous = false;
	mutex_lock(&lock);
	struct own_limit *limit =
		find_locked(holder, handle, stream, &is_ambiguous);
	bool fits = limit && size_bytes <= sub_saturating(limit->limit_bytes,
							  limit->live_bytes);
	if (fits) {
		limit->live_bytes += size_bytes;
		limit->peak_live_bytes =
			max_u64(limit->peak_live_bytes, limit->live_bytes);
	}
	mutex_unlock(&lock);

	if (fits) {
		*record = (struct own_limit_charge){.limit = limit,
						    .size_bytes = size_bytes};
		*charge = record;
		return CUDA_SUCCESS;
	}
	free(record);
	if (is_ambiguous)
		WARN_ONCE(
			"TensorFlow's memory_limit does not hold, because vrampool cannot tell this version's virtual devices apart; use POOL_FRAMEWORK=cooperate");
	if (!limit)
		return CUDA_SUCCESS;
	log_refusal(limit->device, size_bytes);
	return CUDA_ERROR_OUT_OF_MEMORY;
}

static struct own_limit_charge *
take_locked(uint64_t address)
{
	struct hash_link *link = hash_take(&charges, address);
	return link ? CONTAINER_OF(link, struct own_limit_charge, link) : NULL;
}

void
own_limit_keep(struct own_limit_charge *charge, uint64_t address)
{
	mutex_lock(&lock);
	/* If the address is in use again, its last block went unseen. */
	struct own_limit_charge *stale = take_locked(address);
	hash_insert(&charges, &charge->link, address);
	mutex_unlock(&lock);
	own_limit_release(stale);
}

struct own_limit_charge *
own_limit_take(uint64_t address)
{
	mutex_lock(&lock);
	struct own_limit_charge *charge = take_locked(address);
	mutex_unlock(&lock);
	return charge;
}

void
own_limit_release(struct own_limit_charge *charge)
{
	if (!charge)
		return;
	mutex_lock(&lock);
	charge->limit->live_bytes -= charge->size_bytes;
	mutex_unlock(&lock);
	free(charge);
}
