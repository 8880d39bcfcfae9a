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

/*
 * The Programming Guide lets cuMemFreeAsync free memory from cuMemAlloc, which
 * goes back at the stream's next synchronisation. A new stream has no work.
 */
static CUresult
free_on_new_stream(uint64_t start)
{
	CUstream stream;
	CUresult result = driver.stream_create(&stream, CU_STREAM_NON_BLOCKING);
	if (result != CUDA_SUCCESS)
		return result;
	result = driver.mem_free_async(start, stream);
	if (result == CUDA_SUCCESS)
		DRIVER_UNDO(driver.stream_synchronize(stream));
	DRIVER_UNDO(driver.stream_destroy(stream));
	return result;
}

CUresult
native_free(CUcontext context, uint64_t start)
{
	assert(!lock_holds_from(LOCK_TABLE));
	CUresult result = CONTEXT_CALL(context, free_on_new_stream(start));
	if (result == CUDA_SUCCESS || !capture_exclude())
		return result;
	result = CONTEXT_CALL(context, driver.mem_free(start));
	capture_allow();
	return result;
}
