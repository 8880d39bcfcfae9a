#include "routes/mempool.h"

#include "device/unpooled.h"
#include "driver/capture.h"

struct stream_call {
	struct mempool_call call;
	CUmemoryPool handle;
	CUstream stream;
};

static CUresult
run_on_stream(struct mempool_call *call)
{
	struct stream_call *on = (struct stream_call *)call;
	return driver.mem_alloc_from_pool(&call->address, call->size_bytes,
					  on->handle, on->stream);
}

CUresult
mempool_alloc(struct mempool *mempool, const struct stream_ref *place,
	      CUdeviceptr *address, size_t size_bytes)
{
	struct stream_call on = {{run_on_stream, mempool, size_bytes, 0},
				 mempool->handle,
				 place->handle};
	CUresult result = CUDA_SUCCESS;
	if (capture_includes(place->handle))
		result = mempool_of_graphs(mempool->device, &on.call.mempool);
	if (result == CUDA_SUCCESS)
		result = mempool_charge_call(&on.call, place);
	if (result == CUDA_SUCCESS)
		*address = on.call.address;
	return result;
}

static bool
is_on_a_card(const CUmemPoolProps *properties)
{
	return properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
	       properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
}

CUresult
mempool_create(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
	CUresult result = driver.mempool_create(handle, properties);
	if (result != CUDA_SUCCESS)
		return result;

	struct device *device = NULL;
	struct mempool *mempool;
	if (is_on_a_card(properties))
		result = device_get(properties->location.id, &device);
	if (result == CUDA_SUCCESS)
		result = mempool_register(*handle, device, &mempool);
	/* A pool with no record would escape the cap. */
	if (result != CUDA_SUCCESS)
		driver.mempool_destroy(*handle);
	return result;
}

CUresult
mempool_set_current(CUdevice ordinal, CUmemoryPool handle)
{
	CUresult result = driver.mempool_set_current(ordinal, handle);
	struct device *device = device_find(ordinal);
	if (device)
		device->current_mempool = NULL;
	return result;
}

/* Our pool, if it stands in for this one. Call after the driver accepted it. */
static struct pool *
stand_in_for(CUmemoryPool handle)
{
	struct mempool *mempool;
	if (!handle || mempool_get(handle, 0, &mempool) != CUDA_SUCCESS ||
	    !mempool || !mempool->is_served)
		return NULL;
	return mempool->device->pool;
}

CUresult
mempool_trim(CUmemoryPool handle, size_t kept_bytes)
{
	CUresult result = driver.mempool_trim(handle, kept_bytes);
	struct mempool *mempool;
	if (result != CUDA_SUCCESS ||
	    mempool_get(handle, 0, &mempool) != CUDA_SUCCESS || !mempool ||
	    !mempool->device)
		return result;
	if (mempool->is_served)
		pool_trim_ordered(mempool->device->pool, kept_bytes);
	else
		mempool_refresh(mempool->device);
	return CUDA_SUCCESS;
}

CUresult
mempool_get_attribute(CUmemoryPool handle, CUmemPool_attribute attribute,
		      void *value)
{
	CUresult result = driver.mempool_attribute(handle, attribute, value);
	struct pool *pool =
		result == CUDA_SUCCESS ? stand_in_for(handle) : NULL;
	if (!pool)
		return result;

	struct pool_ordered_use use;
	pool_read_ordered_use(pool, &use);
	if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
		*(cuuint64_t *)value = use.used_bytes;
	else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
		*(cuuint64_t *)value = use.peak_used_bytes;
	else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
		*(cuuint64_t *)value = use.reserved_bytes;
	else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
		*(cuuint64_t *)value = use.peak_reserved_bytes;
	return CUDA_SUCCESS;
}

CUresult
mempool_set_attribute(CUmemoryPool handle, CUmemPool_attribute attribute,
		      void *value)
{
	CUresult result =
		driver.mempool_set_attribute(handle, attribute, value);
	struct pool *pool =
		result == CUDA_SUCCESS ? stand_in_for(handle) : NULL;
	if (pool && (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ||
		     attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH))
		pool_reset_ordered_peak(
			pool, attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH);
	return result;
}

CUresult
mempool_set_access(CUmemoryPool handle, const CUmemAccessDesc *access,
		   size_t count)
{
	CUresult result = driver.mempool_set_access(handle, access, count);
	struct pool *pool =
		result == CUDA_SUCCESS ? stand_in_for(handle) : NULL;
	/* Access is never withdrawn: cudaMalloc blocks may share the pages. */
	for (size_t i = 0; pool && i < count && result == CUDA_SUCCESS; i++)
		if (access[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
		    access[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
			result = pool_grant_access(pool, access[i].location.id);
	return result;
}

struct node_call {
	struct mempool_call call;
	CUgraphNode *node;
	CUgraph graph;
	const CUgraphNode *dependencies;
	size_t count;
	CUDA_MEM_ALLOC_NODE_PARAMS *parameters;
};

static CUresult
run_add_node(struct mempool_call *call)
{
	struct node_call *add = (struct node_call *)call;
	CUresult result =
		driver.graph_add_alloc(add->node, add->graph, add->dependencies,
				       add->count, add->parameters);
	call->address = add->parameters->dptr;
	return result;
}

CUresult
mempool_add_alloc_node(CUgraphNode *node, CUgraph graph,
		       const CUgraphNode *dependencies, size_t count,
		       CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
	if (!parameters || !is_on_a_card(&parameters->poolProps))
		return driver.graph_add_alloc(node, graph, dependencies, count,
					      parameters);

	struct node_call add = {{run_add_node, NULL, parameters->bytesize, 0},
				node,
				graph,
				dependencies,
				count,
				parameters};
	struct stream_ref place = {.device = parameters->poolProps.location.id};
	struct device *device;
	CUresult result = device_get(place.device, &device);
	if (result == CUDA_SUCCESS)
		result = mempool_of_graphs(device, &add.call.mempool);
	return result == CUDA_SUCCESS ? mempool_charge_call(&add.call, &place)
				      : result;
}

CUresult
mempool_add_free_node(CUgraphNode *node, CUgraph graph,
		      const CUgraphNode *dependencies, size_t count,
		      CUdeviceptr address)
{
	struct unpooled_block *record = unpooled_take(UNPOOLED_BLOCK, address);
	CUresult result = driver.graph_add_free(node, graph, dependencies,
						count, address);
	unpooled_finish_free(record, result, NULL);
	return result;
}

CUresult
mempool_trim_graphs(CUdevice ordinal)
{
	CUresult result = driver.graph_trim(ordinal);
	struct device *device = device_find(ordinal);
	struct mempool *mempool;
	if (result == CUDA_SUCCESS && device &&
	    mempool_of_graphs(device, &mempool) == CUDA_SUCCESS)
		mempool_drop_promise(mempool);
	return result;
}
