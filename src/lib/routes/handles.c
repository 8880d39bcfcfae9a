#include "routes/handles.h"

#include <stdlib.h>

#include "base/list.h"
#include "device/pending_frees.h"
#include "driver/capture.h"
#include "routes/bindings.h"

struct mapping {
	struct interval interval;
	struct list link; /* While it is being unmapped. */
	struct handle *handle;
};

/* Each reference and each mapping in these has a hold. */
static struct mutex lock = MUTEX(LOCK_LEAF);
static struct hash handles;
static struct interval_set mappings;

static struct handle *
handle_of(struct hold *hold)
{
	return hold ? CONTAINER_OF(hold, struct handle, hold) : NULL;
}

static void
end_charge(struct device *device, uint64_t size_bytes,
	   const struct stream_ref *stream)
{
	if (stream && !capture_includes(stream->handle))
		pending_frees_add(device, stream, size_bytes);
	else
		budget_release(&device->budget, size_bytes);
}

static void
end_handle(struct hold *hold, const struct stream_ref *stream)
{
	struct handle *handle = handle_of(hold);
	struct device *device = handle->device;
	uint64_t size_bytes = handle->allocation.size_bytes;
	if (!device) {
		bindings_finish(bindings_take((struct target_name){
					TARGET_MULTICAST, (uintptr_t)hold}),
				true);
	} else {
		device_note_free(device, &handle->allocation, NULL);
		if (!exports_keep_charge(handle->exports, device, size_bytes))
			end_charge(device, size_bytes, stream);
	}
	free(handle);
}

struct handle *
handle_new(void)
{
	struct handle *handle = malloc(sizeof(*handle));
	if (handle)
		*handle = (struct handle){.hold = {1, -1, end_handle}};
	return handle;
}

static struct handle *
find_locked(CUmemGenericAllocationHandle value)
{
	struct hash_link *link = hash_find(&handles, value);
	return link ? CONTAINER_OF(link, struct handle, link) : NULL;
}

static void
add_reference_locked(struct handle *handle, CUmemGenericAllocationHandle value)
{
	if (handle->reference_count++ == 0)
		hash_insert(&handles, &handle->link, value);
}

void
handle_add(struct handle *handle, CUmemGenericAllocationHandle value)
{
	/* An import may give a handle that the process has already. */
	mutex_lock(&lock);
	struct handle *known = handle->device ? NULL : find_locked(value);
	add_reference_locked(
		known ? handle_of(hold_take(&known->hold)) : handle, value);
	mutex_unlock(&lock);
	if (known)
		free(handle);
}

struct hold *
handle_hold(CUmemGenericAllocationHandle value)
{
	mutex_lock(&lock);
	struct handle *handle = find_locked(value);
	struct hold *hold = handle ? hold_take(&handle->hold) : NULL;
	mutex_unlock(&lock);
	return hold;
}

struct hold *
handle_hold_at(uint64_t address, uint64_t *end)
{
	struct hold *hold = NULL;
	mutex_lock(&lock);
	struct interval *interval = interval_set_find(&mappings, address);
	if (interval) {
		struct mapping *mapping =
			CONTAINER_OF(interval, struct mapping, interval);
		hold = hold_take(&mapping->handle->hold);
		*end = interval->start + interval->size_bytes;
	}
	mutex_unlock(&lock);
	return hold;
}

static void
add_reference(struct handle *handle, CUmemGenericAllocationHandle value)
{
	mutex_lock(&lock);
	add_reference_locked(handle, value);
	mutex_unlock(&lock);
}

CUresult
handle_release(CUmemGenericAllocationHandle value)
{
	mutex_lock(&lock);
	struct handle *handle = find_locked(value);
	if (handle && --handle->reference_count == 0)
		hash_remove(&handles, &handle->link);
	mutex_unlock(&lock);

	CUresult result = driver.mem_release(value);
	if (handle && result == CUDA_SUCCESS)
		hold_drop(&handle->hold, NULL);
	else if (handle)
		add_reference(handle, value);
	return result;
}

CUresult
handle_retain(CUmemGenericAllocationHandle *value, void *address)
{
	struct hold *hold = handle_hold_at((uintptr_t)address, &(uint64_t){0});
	CUresult result = driver.mem_retain(value, address);
	if (hold && result == CUDA_SUCCESS)
		add_reference(handle_of(hold), *value);
	else
		hold_drop(hold, NULL);
	return result;
}

static void
add_mapping(struct mapping *mapping)
{
	mutex_lock(&lock);
	interval_set_insert(&mappings, &mapping->interval);
	mutex_unlock(&lock);
}

CUresult
handle_map(CUdeviceptr address, size_t size_bytes, size_t offset,
	   CUmemGenericAllocationHandle value, unsigned long long flags)
{
	struct mapping *mapping = malloc(sizeof(*mapping));
	if (!mapping)
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct hold *hold = handle_hold(value);
	CUresult result =
		driver.mem_map(address, size_bytes, offset, value, flags);
	if (!hold || result != CUDA_SUCCESS) {
		hold_drop(hold, NULL);
		free(mapping);
		return result;
	}

	struct handle *handle = handle_of(hold);
	*mapping = (struct mapping){
		{.start = address, .size_bytes = size_bytes}, .handle = handle};
	if (handle->allocation.origin.cache == CACHE_SEEN)
		pool_expand_segment(handle->device->pool, address, size_bytes);
	add_mapping(mapping);
	return CUDA_SUCCESS;
}

static void
end_mapping(struct mapping *mapping)
{
	struct handle *handle = mapping->handle;
	if (handle->allocation.origin.cache == CACHE_SEEN)
		pool_shrink_segment(handle->device->pool,
				    mapping->interval.start);
	hold_drop(&handle->hold, NULL);
	free(mapping);
}

CUresult
handle_unmap(CUdeviceptr address, size_t size_bytes)
{
	struct list taken = {&taken, &taken};
	mutex_lock(&lock);
	for (struct interval *interval;
	     (interval = interval_set_from(&mappings, address)) &&
	     interval->start - address < size_bytes;) {
		interval_set_remove(&mappings, interval);
		list_append(&taken,
			    &CONTAINER_OF(interval, struct mapping, interval)
				     ->link);
	}
	mutex_unlock(&lock);

	CUresult result = driver.mem_unmap(address, size_bytes);
	LIST_FOR_EACH (link, &taken) {
		struct mapping *mapping =
			CONTAINER_OF(link, struct mapping, link);
		if (result == CUDA_SUCCESS)
			end_mapping(mapping);
		else
			add_mapping(mapping);
	}
	return result;
}
