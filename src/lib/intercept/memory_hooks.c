/* The hooks of the driver's memory calls. */
#include "intercept/hooks.h"
#include "routes/array.h"
#include "routes/malloc.h"
#include "routes/mempool.h"
#include "routes/vmm.h"

_Thread_local bool hook_was_reached;

DEFINE_HOOK(hook_device_total, size_t *total_bytes, CUdevice ordinal)
{
	DISPATCH(request_total_memory(total_bytes, ordinal),
		 driver.device_total(total_bytes, ordinal));
}

DEFINE_HOOK(hook_mem_get_info, size_t *free_bytes, size_t *total_bytes)
{
	hook_was_reached = true;
	DISPATCH(request_memory_info(free_bytes, total_bytes),
		 driver.mem_get_info(free_bytes, total_bytes));
}

DEFINE_HOOK(hook_mem_alloc, CUdeviceptr *address, size_t size_bytes)
{
	NOTE_CALLER();
	hook_was_reached = true;
	DISPATCH(request_alloc(address, size_bytes),
		 driver.mem_alloc(address, size_bytes));
}

DEFINE_HOOK(hook_mem_alloc_pitch, CUdeviceptr *address, size_t *pitch_bytes,
	    size_t width_bytes, size_t height, unsigned element_bytes)
{
	NOTE_CALLER();
	DISPATCH(request_alloc_pitch(address, pitch_bytes, width_bytes, height,
				     element_bytes),
		 driver.mem_alloc_pitch(address, pitch_bytes, width_bytes,
					height, element_bytes));
}

DEFINE_HOOK(hook_mem_alloc_managed, CUdeviceptr *address, size_t size_bytes,
	    unsigned flags)
{
	NOTE_CALLER();
	DISPATCH(request_alloc_managed(address, size_bytes, flags),
		 driver.mem_alloc_managed(address, size_bytes, flags));
}

DEFINE_HOOK(hook_mem_free, CUdeviceptr address)
{
	hook_was_reached = true;
	DISPATCH(request_free(address), driver.mem_free(address));
}

DEFINE_HOOK(hook_mem_alloc_async, CUdeviceptr *address, size_t size_bytes,
	    CUstream stream)
{
	NOTE_CALLER();
	DISPATCH(request_alloc_ordered(address, size_bytes, NULL, stream),
		 driver.mem_alloc_async(address, size_bytes, stream));
}

DEFINE_HOOK(hook_mem_alloc_async_ptsz, CUdeviceptr *address, size_t size_bytes,
	    CUstream stream)
{
	NOTE_CALLER();
	return hook_mem_alloc_async(address, size_bytes,
				    hook_own_stream(stream));
}

DEFINE_HOOK(hook_mem_alloc_from_pool, CUdeviceptr *address, size_t size_bytes,
	    CUmemoryPool pool, CUstream stream)
{
	NOTE_CALLER();
	DISPATCH(pool ? request_alloc_ordered(address, size_bytes, pool, stream)
		      : CUDA_ERROR_INVALID_VALUE,
		 driver.mem_alloc_from_pool(address, size_bytes, pool, stream));
}

DEFINE_HOOK(hook_mem_alloc_from_pool_ptsz, CUdeviceptr *address,
	    size_t size_bytes, CUmemoryPool pool, CUstream stream)
{
	NOTE_CALLER();
	return hook_mem_alloc_from_pool(address, size_bytes, pool,
					hook_own_stream(stream));
}

DEFINE_HOOK(hook_mem_free_async, CUdeviceptr address, CUstream stream)
{
	DISPATCH(request_free_ordered(address, stream),
		 driver.mem_free_async(address, stream));
}

DEFINE_HOOK(hook_mem_free_async_ptsz, CUdeviceptr address, CUstream stream)
{
	return hook_mem_free_async(address, hook_own_stream(stream));
}

DEFINE_HOOK(hook_array_create, CUarray *array,
	    const CUDA_ARRAY_DESCRIPTOR *shape)
{
	NOTE_CALLER();
	DISPATCH(arrays_create(array, shape),
		 driver.array_create(array, shape));
}

DEFINE_HOOK(hook_array_create_3d, CUarray *array,
	    const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
	NOTE_CALLER();
	DISPATCH(arrays_create_3d(array, shape),
		 driver.array_create_3d(array, shape));
}

DEFINE_HOOK(hook_array_destroy, CUarray array)
{
	DISPATCH(arrays_destroy(array), driver.array_destroy(array));
}

DEFINE_HOOK(hook_mipmap_create, CUmipmappedArray *array,
	    const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned level_count)
{
	NOTE_CALLER();
	DISPATCH(arrays_create_mipmap(array, shape, level_count),
		 driver.mipmap_create(array, shape, level_count));
}

DEFINE_HOOK(hook_mipmap_destroy, CUmipmappedArray array)
{
	DISPATCH(arrays_destroy_mipmap(array), driver.mipmap_destroy(array));
}

DEFINE_HOOK(hook_mem_create, CUmemGenericAllocationHandle *handle,
	    size_t size_bytes, const CUmemAllocationProp *properties,
	    unsigned long long flags)
{
	NOTE_CALLER();
	DISPATCH(handles_create(handle, size_bytes, properties, flags),
		 driver.mem_create(handle, size_bytes, properties, flags));
}

DEFINE_HOOK(hook_mem_release, CUmemGenericAllocationHandle handle)
{
	DISPATCH(handles_release(handle), driver.mem_release(handle));
}

DEFINE_HOOK(hook_mem_retain, CUmemGenericAllocationHandle *handle,
	    void *address)
{
	DISPATCH(handles_retain(handle, address),
		 driver.mem_retain(handle, address));
}

DEFINE_HOOK(hook_mem_map, CUdeviceptr address, size_t size_bytes, size_t offset,
	    CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	DISPATCH(handles_map(address, size_bytes, offset, handle, flags),
		 driver.mem_map(address, size_bytes, offset, handle, flags));
}

DEFINE_HOOK(hook_mem_unmap, CUdeviceptr address, size_t size_bytes)
{
	DISPATCH(handles_unmap(address, size_bytes),
		 driver.mem_unmap(address, size_bytes));
}

DEFINE_HOOK(hook_pool_create, CUmemoryPool *pool,
	    const CUmemPoolProps *properties)
{
	DISPATCH(mempool_create(pool, properties),
		 driver.mempool_create(pool, properties));
}

DEFINE_HOOK(hook_pool_destroy, CUmemoryPool pool)
{
	DISPATCH(mempool_destroy(pool), driver.mempool_destroy(pool));
}

DEFINE_HOOK(hook_pool_set_current, CUdevice ordinal, CUmemoryPool pool)
{
	DISPATCH(mempool_set_current(ordinal, pool),
		 driver.mempool_set_current(ordinal, pool));
}

DEFINE_HOOK(hook_pool_trim, CUmemoryPool pool, size_t kept_bytes)
{
	DISPATCH(mempool_trim(pool, kept_bytes),
		 driver.mempool_trim(pool, kept_bytes));
}

DEFINE_HOOK(hook_pool_attribute, CUmemoryPool pool,
	    CUmemPool_attribute attribute, void *value)
{
	DISPATCH(mempool_get_attribute(pool, attribute, value),
		 driver.mempool_attribute(pool, attribute, value));
}

DEFINE_HOOK(hook_pool_set_attribute, CUmemoryPool pool,
	    CUmemPool_attribute attribute, void *value)
{
	DISPATCH(mempool_set_attribute(pool, attribute, value),
		 driver.mempool_set_attribute(pool, attribute, value));
}

DEFINE_HOOK(hook_pool_set_access, CUmemoryPool pool,
	    const CUmemAccessDesc *access, size_t count)
{
	DISPATCH(mempool_set_access(pool, access, count),
		 driver.mempool_set_access(pool, access, count));
}

DEFINE_HOOK(hook_graph_add_alloc, CUgraphNode *node, CUgraph graph,
	    const CUgraphNode *dependencies, size_t count,
	    CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
	NOTE_CALLER();
	DISPATCH(mempool_add_alloc_node(node, graph, dependencies, count,
					parameters),
		 driver.graph_add_alloc(node, graph, dependencies, count,
					parameters));
}

DEFINE_HOOK(hook_graph_add_free, CUgraphNode *node, CUgraph graph,
	    const CUgraphNode *dependencies, size_t count, CUdeviceptr address)
{
	DISPATCH(mempool_add_free_node(node, graph, dependencies, count,
				       address),
		 driver.graph_add_free(node, graph, dependencies, count,
				       address));
}

DEFINE_HOOK(hook_graph_trim, CUdevice ordinal)
{
	DISPATCH(mempool_trim_graphs(ordinal), driver.graph_trim(ordinal));
}
