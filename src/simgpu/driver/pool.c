#include "pool.h"

#include <stdlib.h>

#include "capture.h"
#include "costs.h"
#include "device.h"
#include "gauge.h"
#include "handles.h"

#define STEP_BYTES (32 * MIB)
#define ALLOCATION_TYPE_MANAGED 2 /* Older headers lack it. */

struct pool {
	CUmemoryPool handle; /* NULL once destroyed; it lives on while used. */
	struct link link;
	int device;
	uint64_t max_bytes;
	uint64_t release_threshold;
	int follows_events;
	int reuses_opportunistically;
	int adds_dependencies;
	struct gauge used;
	struct gauge reserved;
	struct arena settled; /* Free for any stream. */
	struct list backlogs;
	uint8_t access[];
};

/* What one stream has freed behind work that is still queued. */
struct backlog {
	struct link link;
	struct pool *pool;
	struct stream *stream; /* Alive, since the frees are in its queue. */
	struct arena arena;
	uint64_t queued_frees;
};

struct device_pools {
	struct pool *fallback;
	struct pool *current;
};

static struct list pools;

static struct pool *
new_pool(int device)
{
	struct pool *pool =
		must_calloc(1, sizeof(*pool) + (size_t)device_count);
	pool->device = device;
	pool->max_bytes = UINT64_MAX;
	pool->follows_events = 1;
	pool->reuses_opportunistically = 1;
	pool->adds_dependencies = 1;
	pool->access[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	pool->handle = handle_open(HANDLE_POOL, pool, NULL);
	list_add(&pools, &pool->link);
	return pool;
}

static struct device_pools *
pools_of(int device)
{
	static struct device_pools *by_device;
	if (!by_device)
		by_device =
			must_calloc((size_t)device_count, sizeof(*by_device));
	struct device_pools *found = &by_device[device];
	if (!found->fallback)
		found->current = found->fallback = new_pool(device);
	return found;
}

static CUresult
find(CUmemoryPool handle, struct pool **found)
{
	*found = handle_object(HANDLE_POOL, handle);
	return *found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUmemoryPool
pool_handle_of(const struct region *region)
{
	return ((const struct pool *)region->owner)->handle;
}

static void
release_while_over(struct pool *pool, uint64_t limit, bool may_undershoot)
{
	while (pool->reserved.bytes > limit) {
		struct region *region = arena_take_empty(&pool->settled);
		if (!region)
			return;
		if (!may_undershoot &&
		    pool->reserved.bytes - region->size < limit) {
			arena_give(&pool->settled, region, region->node.key,
				   region->size);
			return;
		}
		pool->reserved.bytes -= region->size;
		cost_add(COST_FREE_PAGES, region->size);
		region_discard(region);
	}
}

static void
collect_if_destroyed(struct pool *pool)
{
	if (pool->handle)
		return;
	release_while_over(pool, 0, true);
	if (!pool->reserved.bytes && !pool->backlogs.first) {
		list_remove(&pool->link);
		free(pool);
	}
}

void
pools_release_excess(void)
{
	LIST_FOR_EACH (link, &pools) {
		struct pool *pool = CONTAINER(link, struct pool, link);
		release_while_over(pool, pool->release_threshold, true);
	}
}

static struct backlog *
backlog_of(const struct pool *pool, const struct stream *stream)
{
	LIST_FOR_EACH (link, &pool->backlogs) {
		struct backlog *backlog = CONTAINER(link, struct backlog, link);
		if (backlog->stream == stream)
			return backlog;
	}
	return NULL;
}

/* A backlog settles as a whole, when its last free is reached. */
static void
reach_free(void *argument)
{
	struct backlog *backlog = argument;
	struct pool *pool = backlog->pool;
	if (--backlog->queued_frees)
		return;
	arena_merge(&pool->settled, &backlog->arena);
	list_remove(&backlog->link);
	free(backlog);
	collect_if_destroyed(pool);
}

static struct arena *
queue_free(struct pool *pool, struct stream *stream)
{
	struct backlog *backlog = backlog_of(pool, stream);
	if (!backlog) {
		backlog = must_calloc(1, sizeof(*backlog));
		backlog->pool = pool;
		backlog->stream = stream;
		list_add(&pool->backlogs, &backlog->link);
	}
	backlog->queued_frees++;
	struct work work = {
		.kind = WORK_BOOKKEEPING,
		.function = reach_free,
		.argument = backlog,
	};
	queue_add(stream, &work);
	return &backlog->arena;
}

void
pool_free(struct block *block, struct stream *stream)
{
	struct pool *pool = block->region->owner;
	if (stream)
		queue_order(stream);
	struct arena *arena = stream && stream->first ? queue_free(pool, stream)
						      : &pool->settled;
	arena_give(arena, block->region, block->node.key,
		   round_up(block->size, BLOCK_ALIGNMENT));
	pool->used.bytes -= block->size;
	cost_add(COST_POOL_FREE, 0);
	block_remove(block);
	collect_if_destroyed(pool);
}

static struct block *
take(struct arena *arena, uint64_t size)
{
	struct region *region;
	uint64_t address =
		arena_take(arena, round_up(size, BLOCK_ALIGNMENT), &region);
	if (!address)
		return NULL;
	gauge_add(&((struct pool *)region->owner)->used, size);
	cost_add(COST_POOL_ALLOC, 0);
	return block_add(region, address, size);
}

static struct block *
grow_and_take(struct pool *pool, uint64_t size, uint64_t step)
{
	uint64_t growth = round_up(size, step);
	if (pool->reserved.bytes + growth > pool->max_bytes)
		return NULL;
	struct region *region =
		region_place(REGION_POOL, memory_create(pool->device, growth));
	if (!region)
		return NULL;
	region->owner = pool;
	region->arena = &pool->settled;
	region->access = pool->access;
	gauge_add(&pool->reserved, growth);
	cost_add(COST_POOL_GROW, growth);
	arena_give(&pool->settled, region, region->node.key, growth);
	return take(&pool->settled, size);
}

static struct block *
reuse(struct pool *pool, uint64_t size, const struct stream *stream)
{
	struct backlog *own = backlog_of(pool, stream);
	struct block *block = own ? take(&own->arena, size) : NULL;
	return block ? block : take(&pool->settled, size);
}

/* Takes what another stream has freed, and waits in `stream` for that one. */
static struct block *
take_with_dependency(struct pool *pool, uint64_t size, struct stream *stream)
{
	LIST_FOR_EACH (link, &pool->backlogs) {
		struct backlog *backlog = CONTAINER(link, struct backlog, link);
		struct block *block = take(&backlog->arena, size);
		if (block) {
			struct point freed = {backlog->stream,
					      backlog->stream->queued};
			queue_add_wait(stream, freed);
			return block;
		}
	}
	return NULL;
}

static struct block *
take_when_short(struct pool *pool, uint64_t size, struct stream *stream)
{
	struct block *block = reuse(pool, size, stream);
	if (block)
		return block;
	release_while_over(pool, 0, true);
	block = grow_and_take(pool, size, PAGE_BYTES);
	if (!block && pool->adds_dependencies)
		block = take_with_dependency(pool, size, stream);
	return block;
}

/* A real card would have got on with lazy work by itself. */
static void
poll_backlogs(struct pool *pool)
{
	struct fence fence = {0};
	LIST_FOR_EACH (link, &pool->backlogs)
		fence_add_stream(&fence,
				 CONTAINER(link, struct backlog, link)->stream);
	fence_run(&fence, RUN_QUERYING);
	fence_clear(&fence);
}

CUresult
pool_alloc_from(CUdeviceptr *address, size_t size, CUmemoryPool handle,
		CUstream stream_handle)
{
	struct pool *pool;
	struct stream *stream;
	TRY(stream_find_usable(stream_handle, &stream));
	TRY(find(handle, &pool));
	if (!address)
		return CUDA_ERROR_INVALID_VALUE;
	if (size > LARGEST_BYTES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (!size) {
		*address = 0;
		return CUDA_SUCCESS;
	}
	if (stream->capture)
		return capture_add_alloc(stream, pool->device, size,
					 pool->access, address);

	struct block *block = reuse(pool, size, stream);
	if (!block)
		block = grow_and_take(pool, size, STEP_BYTES);
	if (!block) {
		poll_backlogs(pool);
		TRY(stream_find_usable(stream_handle, &stream));
		TRY(find(handle, &pool));
		block = take_when_short(pool, size, stream);
	}
	if (!block)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*address = block->node.key;
	return CUDA_SUCCESS;
}

CUresult
pool_alloc(CUdeviceptr *address, size_t size, CUstream handle)
{
	struct stream *stream;
	TRY(stream_find(handle, &stream));
	struct pool *pool = pools_of(stream->context->device)->current;
	return pool_alloc_from(address, size, pool->handle, handle);
}

CUresult
pool_create(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
	if (!properties ||
	    properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED)
		return CUDA_ERROR_INVALID_VALUE;
	if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_NOT_SUPPORTED;
	TRY(device_check_query(handle, properties->location.id));
	struct pool *pool = new_pool(properties->location.id);
	if (properties->maxSize)
		pool->max_bytes = properties->maxSize;
	*handle = pool->handle;
	return CUDA_SUCCESS;
}

CUresult
pool_destroy(CUmemoryPool handle)
{
	struct pool *pool;
	TRY(find(handle, &pool));
	struct device_pools *siblings = pools_of(pool->device);
	if (pool == siblings->fallback)
		return CUDA_ERROR_INVALID_VALUE;
	if (pool == siblings->current)
		siblings->current = siblings->fallback;
	handle_close(handle);
	pool->handle = NULL;
	collect_if_destroyed(pool);
	return CUDA_SUCCESS;
}

CUresult
pool_trim_to(CUmemoryPool handle, size_t keep_bytes)
{
	struct pool *pool;
	TRY(find(handle, &pool));
	release_while_over(pool, keep_bytes, false);
	return CUDA_SUCCESS;
}

static int *
reuse_switch(struct pool *pool, CUmemPool_attribute attribute)
{
	switch (attribute) {
	case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
		return &pool->follows_events;
	case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
		return &pool->reuses_opportunistically;
	case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
		return &pool->adds_dependencies;
	default:
		return NULL;
	}
}

static const uint64_t *
figure(const struct pool *pool, CUmemPool_attribute attribute)
{
	switch (attribute) {
	case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
		return &pool->release_threshold;
	case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
		return &pool->reserved.bytes;
	case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
		return &pool->reserved.high_bytes;
	case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
		return &pool->used.bytes;
	case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
		return &pool->used.high_bytes;
	default:
		return NULL;
	}
}

CUresult
pool_get_attribute(CUmemoryPool handle, CUmemPool_attribute attribute,
		   void *value)
{
	struct pool *pool;
	TRY(find(handle, &pool));
	const int *enabled = reuse_switch(pool, attribute);
	const uint64_t *bytes = figure(pool, attribute);
	if (value && enabled)
		*(int *)value = *enabled;
	else if (value && bytes)
		*(cuuint64_t *)value = *bytes;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult
pool_set_attribute(CUmemoryPool handle, CUmemPool_attribute attribute,
		   void *value)
{
	struct pool *pool;
	TRY(find(handle, &pool));
	if (!value)
		return CUDA_ERROR_INVALID_VALUE;
	int *enabled = reuse_switch(pool, attribute);
	if (enabled)
		*enabled = *(int *)value != 0;
	else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
		pool->release_threshold = *(cuuint64_t *)value;
	else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
		return gauge_reset_high(&pool->reserved, value);
	else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
		return gauge_reset_high(&pool->used, value);
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult
pool_get_access(CUmemAccess_flags *flags, CUmemoryPool handle,
		CUmemLocation *location)
{
	struct pool *pool;
	TRY(find(handle, &pool));
	if (!location || location->type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(device_check_query(flags, location->id));
	*flags = (CUmemAccess_flags)pool->access[location->id];
	return CUDA_SUCCESS;
}

CUresult
pool_set_access(CUmemoryPool handle, const CUmemAccessDesc *wanted,
		size_t count)
{
	struct pool *pool;
	TRY(find(handle, &pool));
	if (!wanted)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(device_check_access(wanted, count, pool->device));
	for (size_t i = 0; i < count; i++) {
		if (wanted[i].location.id == pool->device &&
		    wanted[i].flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
			return CUDA_ERROR_INVALID_DEVICE;
	}
	device_apply_access(pool->access, wanted, count);
	return CUDA_SUCCESS;
}

CUresult
pool_get_default(CUmemoryPool *handle, CUdevice device)
{
	TRY(device_check_query(handle, device));
	*handle = pools_of(device)->fallback->handle;
	return CUDA_SUCCESS;
}

CUresult
pool_get_current(CUmemoryPool *handle, CUdevice device)
{
	TRY(device_check_query(handle, device));
	*handle = pools_of(device)->current->handle;
	return CUDA_SUCCESS;
}

CUresult
pool_set_current(CUdevice device, CUmemoryPool handle)
{
	struct pool *pool;
	TRY(find(handle, &pool));
	if (pool->device != device)
		return CUDA_ERROR_INVALID_VALUE;
	pools_of(device)->current = pool;
	return CUDA_SUCCESS;
}

/* The simulator has no pools of host or managed memory. */
static CUresult
check_location(const CUmemLocation *location, CUmemAllocationType type)
{
	if (!location)
		return CUDA_ERROR_INVALID_VALUE;
	if ((unsigned)type == ALLOCATION_TYPE_MANAGED)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (type != CU_MEM_ALLOCATION_TYPE_PINNED)
		return CUDA_ERROR_INVALID_VALUE;
	switch (location->type) {
	case CU_MEM_LOCATION_TYPE_DEVICE:
		return CUDA_SUCCESS;
	case CU_MEM_LOCATION_TYPE_HOST:
	case CU_MEM_LOCATION_TYPE_HOST_NUMA:
		return CUDA_ERROR_NOT_SUPPORTED;
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
}

CUresult
pool_get_default_at(CUmemoryPool *handle, CUmemLocation *location,
		    CUmemAllocationType type)
{
	TRY(check_location(location, type));
	return pool_get_default(handle, location->id);
}

CUresult
pool_get_current_at(CUmemoryPool *handle, CUmemLocation *location,
		    CUmemAllocationType type)
{
	TRY(check_location(location, type));
	return pool_get_current(handle, location->id);
}

CUresult
pool_set_current_at(CUmemLocation *location, CUmemAllocationType type,
		    CUmemoryPool handle)
{
	/* Where no pool can be, the one given does not match. */
	if (check_location(location, type) != CUDA_SUCCESS)
		return CUDA_ERROR_INVALID_VALUE;
	return pool_set_current(location->id, handle);
}
