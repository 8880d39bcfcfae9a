#include "routes/cudnn_probe.h"

#include "driver/capture.h"
#include "frameworks/monitor.h"
#include "process/lifecycle.h"

_Thread_local uint64_t probe_expected_bytes;
_Thread_local CUdeviceptr probe_block;

static _Thread_local bool was_refused;

void
probe_note_free_memory(uint64_t free_bytes)
{
	probe_expected_bytes = free_bytes;
	was_refused = false;
}

bool
probe_answer(CUdeviceptr *address, uint64_t size_bytes, CUresult *result)
{
	bool is_expected = size_bytes == probe_expected_bytes;
	probe_expected_bytes = 0;
	if (!is_expected || probe_block || settings.framework == MODE_IGNORE ||
	    capture_is_under_way() ||
	    holders_framework_of_caller() != FRAMEWORK_PYTORCH)
		return false;

	if (!was_refused) {
		was_refused = true;
		probe_expected_bytes = size_bytes / 2;
		*result = CUDA_ERROR_OUT_OF_MEMORY;
		return true;
	}
	*result = driver.mem_alloc_managed(address, size_bytes,
					   CU_MEM_ATTACH_GLOBAL);
	if (*result == CUDA_SUCCESS)
		probe_block = *address;
	return *result == CUDA_SUCCESS;
}

/* This waits for the device, which covers the order of any stream. */
CUresult
probe_free(void)
{
	CUdeviceptr address = probe_block;
	probe_block = 0;
	return driver.mem_free(address);
}
