#include "routes/passthrough.h"

#include "device/pending_frees.h"
#include "device/setup.h"
#include "driver/mem.h"
#include "routes/first_use.h"

static CUresult
begin(struct passthrough *call)
{
	struct retry *retry = &call->retry;
	retry->size_bytes = call->size_bytes;
	if (call->mempool) {
		retry->device = call->mempool->device;
		retry->stream = *call->stream;
	} else {
		CUresult result =
			device_of_thread(&retry->stream, &retry->device);
		if (result != CUDA_SUCCESS)
			return result;
	}
	pending_frees_poll();
	call->has_claim = unpooled_claim(retry->device);
	if (call->has_claim && call->route != ROUTE_MANAGED)
		first_use_note(retry->device);
	return call->has_claim ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static bool
reserve(struct passthrough *call)
{
	if (call->mempool)
		return mempool_reserve(call->mempool, call->size_bytes,
				       &call->reserved_bytes);
	call->reserved_bytes = native_cost_bytes(call->size_bytes);
	return call->route == ROUTE_MANAGED ||
	       budget_reserve(&call->retry.device->budget,
			      call->reserved_bytes);
}

/* A corrected size may break the cap, and then the block is taken back. */
static CUresult
commit(struct passthrough *call)
{
	CUresult result = call->result;
	call->is_reuse = call->mempool && result == CUDA_SUCCESS &&
			 call->reserved_bytes == 0 &&
			 mempool_is_unchanged(call->mempool);
	if (call->is_reuse)
		return result;
	if (call->mempool)
		return mempool_commit(call->mempool, call->size_bytes,
				      call->reserved_bytes, result, call->key,
				      call->stream);
	struct budget *budget = &call->retry.device->budget;
	uint64_t cost_bytes = native_cost_bytes(call->size_bytes);
	if (result == CUDA_SUCCESS && cost_bytes > call->reserved_bytes) {
		if (budget_reserve(budget, cost_bytes - call->reserved_bytes))
			call->reserved_bytes = cost_bytes;
		else if (driver.mem_free(call->key) == CUDA_SUCCESS)
			result = CUDA_ERROR_OUT_OF_MEMORY;
	}
	budget_commit(budget, call->reserved_bytes,
		      result == CUDA_SUCCESS ? cost_bytes : 0);
	return result;
}

static void
record(const struct passthrough *call)
{
	struct device *device = call->retry.device;
	struct unpooled_block block = {
		.kind = call->route == ROUTE_ARRAY ? UNPOOLED_ARRAY
						   : UNPOOLED_BLOCK,
		.allocation = {call->size_bytes,
			       .origin = holders_origin(call->route)},
		.device = device,
		.context = call->mempool ? NULL : call->retry.stream.context,
		.mempool = call->mempool,
		.charged_bytes = native_cost_bytes(call->size_bytes),
	};
	block.allocation.origin.cache = (uint8_t)call->cache;
	if (call->route == ROUTE_MANAGED) {
		budget_add_managed(&device->budget, block.charged_bytes);
		device->is_used = true;
	}
	if (!call->is_reuse)
		unpooled_forget(block.kind, call->key);
	unpooled_add(&block, call->key, call->stream);
	if (call->address)
		*call->address = call->key;
}

bool
passthrough_next(struct passthrough *call)
{
	bool is_first = !call->has_begun;
	call->has_begun = true;
	if (call->size_bytes == 0)
		return is_first;

	/* Managed memory is outside the cap, and the driver pages it. */
	bool goes_on = false;
	if (is_first) {
		call->result = begin(call);
		goes_on = call->result == CUDA_SUCCESS;
	} else if (call->route != ROUTE_MANAGED) {
		call->result = commit(call);
		goes_on = retry_after(&call->retry, call->result);
	}
	while (goes_on && !reserve(call)) {
		call->result = CUDA_ERROR_OUT_OF_MEMORY;
		goes_on = retry_after(&call->retry, call->result);
	}
	if (goes_on)
		return true;
	if (call->result == CUDA_SUCCESS)
		record(call);
	else if (call->has_claim)
		unpooled_drop_claim(call->retry.device);
	return false;
}

CUresult
passthrough_free(CUdeviceptr address, const struct stream_ref *stream)
{
	struct unpooled_block *block = unpooled_take(UNPOOLED_BLOCK, address);
	CUresult result =
		stream ? driver.mem_free_async(address, stream->handle)
		       : driver.mem_free(address);
	unpooled_finish_free(block, result, stream);
	return result;
}
