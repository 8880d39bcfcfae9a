#include "routes/tensors.h"

#include "pool/spill.h"
#include "reclaim/retry.h"
#include "routes/cudnn_probe.h"
#include "sleep/wake.h"

/* Whether the segment would fit if no page of the others were absent. */
static bool
fits_unpaged(struct device *device, const struct pool_request *request)
{
	uint64_t absent_bytes = pool_read_absent_bytes(device->pool);
	if (absent_bytes == 0)
		return true;
	struct supply supply = supply_measure(device, request->stream.context);
	return request->size_bytes + absent_bytes <=
	       supply_unheld_bytes(&supply) + supply.spare_bytes;
}

bool
tensors_prepare_segment(struct device *device, struct pool_request *request,
			bool is_paged, bool is_last_try)
{
	request->origin.cache = is_paged ? CACHE_PAGED : CACHE_SEEN;
	request->may_evict = is_paged && is_last_try;
	request->shuns_spill =
		probe_is_workspace(request->size_bytes) || !is_last_try;
	return !is_paged || is_last_try || fits_unpaged(device, request);
}

/* Takes the result of each try, and returns whether to try again. */
static bool
fill_again(struct retry *retry, struct pool_request *request, CUresult result)
{
	if (!retry->is_retry && result != CUDA_ERROR_OUT_OF_MEMORY)
		return false;
	retry->stream = request->stream;
	if (result == CUDA_ERROR_OUT_OF_MEMORY)
		retry->size_bytes = request->size_bytes;
	retry->prefers_spill =
		pool_prefers_spill(retry->device->pool, retry->size_bytes);
	bool goes_on = retry_after(retry, result);
	request->uses_headroom = retry->uses_headroom;
	request->spills = retry->spills;
	return goes_on;
}

#define FILL_RETRY(device)                                                     \
	((struct retry){device, .uses_pages = true, .cache_use = CACHE_EVICTS, \
			.may_spill = true})

bool
tensors_back(struct device *device, struct pool_tensor *tensor,
	     const void *caller)
{
	bool is_workspace = probe_is_workspace(0);
	/* No driver call of the job's has led here, so it may be asleep. */
	if (wake_enter() != CUDA_SUCCESS)
		return false;
	const void *outer_caller = this_thread.caller;
	this_thread.caller = caller;
	struct pool_request request = {.arena = ARENA_VMM};
	struct retry retry = FILL_RETRY(device);
	retry.may_spill = !is_workspace;
	CUresult result;
	do
		result = pool_back_tensor(device->pool, &request, tensor);
	while (fill_again(&retry, &request, result));
	this_thread.caller = outer_caller;
	wake_leave();
	if (result == CUDA_SUCCESS)
		probe_end_search();
	if (trace_is_on && tensor->serial)
		tensor_trace_alloc(device, tensor);
	return result == CUDA_SUCCESS;
}

CUresult
tensors_pin_segment(struct device *device, const struct pool_block *block)
{
	if (block->origin.cache != CACHE_PAGED)
		return CUDA_SUCCESS;
	struct pool_request request = {.arena = ARENA_VMM};
	struct retry retry = FILL_RETRY(device);
	CUresult result;
	do
		result = pool_pin_segment(device->pool, &request,
					  block->address);
	while (fill_again(&retry, &request, result));
	return result;
}
