#include "routes/pooled.h"

#include "pool/spill.h"

CUresult
pooled_retry(struct device *device, struct pool_request *request,
	     struct pool_block *block, CUresult result)
{
	struct retry retry =
		RETRY(device, &request->stream, request->size_bytes);
	retry.uses_pages = request->arena == ARENA_VMM;
	/* A request for just what was said to be free is a probe. */
	if (retry.uses_pages &&
	    request->size_bytes != device->reported_free_bytes) {
		retry.may_spill = !request->shuns_spill;
		retry.prefers_spill =
			pool_prefers_spill(device->pool, request->size_bytes);
	}
	struct pool_waits waits = {0};
	if (retry.uses_pages && request->stream.handle)
		retry.waits = &waits;
	if (request->origin.cache == CACHE_PAGED)
		retry.cache_use =
			request->may_evict ? CACHE_EVICTS : CACHE_SPARED;
	while (retry_after(&retry, result)) {
		request->is_retry = true;
		request->uses_headroom = retry.uses_headroom;
		request->spills = retry.spills;
		request->waits = waits.count > 0 ? &waits : NULL;
		result = pool_alloc(device->pool, request, block);
	}
	request->waits = NULL;
	return result;
}
