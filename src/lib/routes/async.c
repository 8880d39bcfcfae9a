/* Stream-ordered allocations and frees. */
#include "common/config.h"
#include "driver/capture.h"
#include "frameworks/own_limit.h"
#include "routes/cudnn_probe.h"
#include "routes/passthrough.h"
#include "routes/pooled.h"
#include "routes/python_lines.h"
#include "routes/routes.h"

/* Allocates from the driver's pool, or adds a node if the stream captures. */
static CUresult
alloc_unpooled(struct mempool *mempool, const struct stream_ref *stream,
	       CUdeviceptr *address, size_t size_bytes)
{
	struct passthrough call = {ROUTE_ORDERED, size_bytes, address, mempool,
				   .stream = stream};
	if (capture_includes(stream->handle)) {
		call.route = ROUTE_GRAPH;
		CUresult result =
			mempool_of_graphs(mempool->device, &call.mempool);
		if (result != CUDA_SUCCESS)
			return result;
	}
	while (passthrough_next(&call))
		call.result = driver.mem_alloc_from_pool(
			&call.key, size_bytes, mempool->handle, stream->handle);
	return call.result;
}

__attribute__((noinline)) static CUresult
alloc_from(struct mempool *mempool, const struct stream_ref *stream,
	   CUdeviceptr *address, size_t size_bytes)
{
	CUresult answer;
	if (this_thread.probe_bytes && mempool->is_served &&
	    probe_answer(address, size_bytes, &answer))
		return answer;
	if (!mempool->is_served || capture_includes(stream->handle))
		return alloc_unpooled(mempool, stream, address, size_bytes);
	struct pool_request request = {*stream, size_bytes, ARENA_VMM,
				       holders_origin(ROUTE_ORDERED),
				       .may_shard = !trace_is_on};
	return pooled_alloc(mempool->device, &request, address);
}

/* A shard gives only an address, so it is for calls that need nothing else. */
static inline bool
alloc_in_shard(const struct mempool *mempool, const struct stream_ref *stream,
	       CUdeviceptr *address, size_t size_bytes)
{
	if (!mempool->is_served || this_thread.probe_bytes ||
	    capture_is_under_way() || mempool->device->burst.awaits_recovery)
		return false;
	uint64_t found =
		pool_alloc_in_shard(mempool->device->pool, stream, size_bytes,
				    holders_origin(ROUTE_ORDERED).holder);
	if (found)
		*address = found;
	return found;
}

/* With a NULL pool, from the device's current one. */
__attribute__((always_inline)) static inline CUresult
alloc_ordered(CUdeviceptr *address, size_t size_bytes, CUmemoryPool pool,
	      CUstream handle)
{
	struct stream_ref stream;
	struct mempool *mempool = NULL;
	if (address && size_bytes > 0) {
		CUresult result = stream_ref_of_stream(handle, &stream);
		if (result == CUDA_SUCCESS)
			result = mempool_get(pool, stream.device, &mempool);
		if (result != CUDA_SUCCESS)
			return result;
	}
	if (!mempool || !mempool->device)
		return pool ? driver.mem_alloc_from_pool(address, size_bytes,
							 pool, handle)
			    : driver.mem_alloc_async(address, size_bytes,
						     handle);
	return alloc_in_shard(mempool, &stream, address, size_bytes)
		       ? CUDA_SUCCESS
		       : alloc_from(mempool, &stream, address, size_bytes);
}

/* Under takeover, each of PyTorch's tensors is such a call. */
__attribute__((noinline)) static CUresult
alloc_for_line(CUdeviceptr *address, size_t size_bytes, CUstream handle)
{
	bool is_tensor = settings.framework != MODE_IGNORE && size_bytes > 0 &&
			 holders_framework_of_caller() == FRAMEWORK_PYTORCH;
	if (is_tensor)
		python_lines_prepare();
	CUresult result = alloc_ordered(address, size_bytes, NULL, handle);
	struct stream_ref stream;
	if (is_tensor && result == CUDA_SUCCESS &&
	    *address != this_thread.probe_block &&
	    stream_ref_of_stream(handle, &stream) == CUDA_SUCCESS)
		python_lines_add(stream.device, *address, size_bytes);
	return result;
}

CUresult
route_mem_alloc_async(CUdeviceptr *address, size_t size_bytes, CUstream stream)
{
	return settings.stacks
		       ? alloc_for_line(address, size_bytes, stream)
		       : alloc_ordered(address, size_bytes, NULL, stream);
}

__attribute__((noinline)) static CUresult
alloc_limited(CUdeviceptr *address, size_t size_bytes, CUmemoryPool pool,
	      CUstream stream)
{
	struct own_limit_charge *charge;
	CUresult result = own_limit_reserve(pool, stream, size_bytes, &charge);
	if (result != CUDA_SUCCESS)
		return result;
	result = alloc_ordered(address, size_bytes, pool, stream);
	if (result == CUDA_SUCCESS && charge)
		own_limit_keep(charge, *address);
	else
		own_limit_release(charge);
	return result;
}

CUresult
route_mem_alloc_from_pool(CUdeviceptr *address, size_t size_bytes,
			  CUmemoryPool pool, CUstream stream)
{
	if (!pool)
		return CUDA_ERROR_INVALID_VALUE;
	return own_limit_exists()
		       ? alloc_limited(address, size_bytes, pool, stream)
		       : alloc_ordered(address, size_bytes, pool, stream);
}

/*
 * Where the driver serves the default pool, its blocks are looked for first. A
 * capture can make the driver refuse the free, so they then go the usual way.
 */
static CUresult
free_unserved(CUdeviceptr address, const struct stream_ref *stream)
{
	struct device *device = device_find(stream->device);
	return device && !device->pools_ordered && !capture_is_under_way()
		       ? unpooled_free_ordered(device, address, stream)
		       : POOL_NOT_MINE;
}

__attribute__((noinline)) static CUresult
free_on(CUdeviceptr address, const struct stream_ref *stream)
{
	CUresult result =
		this_thread.device && this_thread.device->pools_ordered
			? POOL_NOT_MINE
			: free_unserved(address, stream);
	if (result != POOL_NOT_MINE)
		return result;
	/* A graph can only free what a graph has allocated. */
	if (capture_includes(stream->handle))
		result = device_owns(address) ? CUDA_ERROR_INVALID_VALUE
					      : POOL_NOT_MINE;
	else
		result = pooled_free(address, stream);
	return result == POOL_NOT_MINE ? passthrough_free(address, stream)
				       : result;
}

__attribute__((always_inline)) static inline CUresult
free_ordered(CUdeviceptr address, CUstream handle)
{
	if (!address)
		return driver.mem_free_async(address, handle);
	if (address == this_thread.probe_block)
		return probe_free();
	struct stream_ref stream;
	CUresult result = stream_ref_of_stream(handle, &stream);
	if (result != CUDA_SUCCESS)
		return result;
	const struct device *device = this_thread.device;
	return device && !capture_is_under_way() &&
			       pool_free_in_shard(device->pool, &stream,
						  address)
		       ? CUDA_SUCCESS
		       : free_on(address, &stream);
}

__attribute__((noinline)) static CUresult
free_limited(CUdeviceptr address, CUstream stream)
{
	struct own_limit_charge *charge = own_limit_take(address);
	CUresult result = free_ordered(address, stream);
	if (result != CUDA_SUCCESS && charge)
		own_limit_keep(charge, address);
	else
		own_limit_release(charge);
	return result;
}

CUresult
route_mem_free_async(CUdeviceptr address, CUstream stream)
{
	if (__builtin_expect(settings.stacks, false))
		python_lines_remove(address);
	return own_limit_exists() ? free_limited(address, stream)
				  : free_ordered(address, stream);
}
