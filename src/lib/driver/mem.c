#include "driver/mem.h"

#include "base/lock.h"
#include "driver/capture.h"

uint64_t
native_cost_bytes(uint64_t size_bytes)
{
	if (size_bytes > UINT64_MAX - NATIVE_PAGE_BYTES)
		return UINT64_MAX;
	return round_up(size_bytes, size_bytes > NATIVE_PAGE_BYTES / 2
					    ? NATIVE_PAGE_BYTES
					    : 512);
}

CUresult
native_alloc(CUcontext context, uint64_t size_bytes, uint64_t *start)
{
	CUdeviceptr address;
	CUresult result =
		CONTEXT_CALL(context, driver.mem_alloc(&address, size_bytes));
	if (result == CUDA_SUCCESS)
		*start = address;
	return result;
}

CUresult
native_free(CUcontext context, uint64_t start)
{
	assert(!lock_holds_from(LOCK_TABLE) && capture_gate.inside_count > 0);
	return CONTEXT_CALL(context, driver.mem_free(start));
}
