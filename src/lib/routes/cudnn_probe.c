#include "routes/cudnn_probe.h"

#include "base/units.h"
#include "common/call_gate.h"
#include "common/config.h"
#include "driver/capture.h"
#include "stats/holders.h"

/* The most that PyTorch adds to a tensor to make a segment. */
#define ROUNDING_BYTES (20 * MIB)

void
probe_note_free_memory(uint64_t free_bytes)
{
	bool is_allocator = holders_framework_of_caller() == FRAMEWORK_PYTORCH;
	this_thread.probe_bytes = is_allocator ? free_bytes : 0;
	this_thread.was_probe_refused = false;
	if (!is_allocator || !options_allow_spill(&settings))
		return;
	struct search_thread *search = &this_thread.search;
	search->has_asked = true;
	search->activity = call_gate_activity();
	search->most_bytes =
		search->is_in_try ? UINT64_MAX : free_bytes + ROUNDING_BYTES;
}

bool
probe_is_workspace(uint64_t segment_bytes)
{
	struct search_thread *search = &this_thread.search;
	if (search->has_asked)
		search->is_in_try = search->activity == call_gate_activity() &&
				    segment_bytes <= search->most_bytes;
	search->has_asked = false;
	return search->is_in_try;
}

void
probe_note_error(void)
{
	struct search_thread *search = &this_thread.search;
	search->has_asked &= search->is_in_try;
	search->is_in_try = false;
}

void
probe_end_search(void)
{
	this_thread.search = (struct search_thread){0};
}

bool
probe_answer(CUdeviceptr *address, uint64_t size_bytes, CUresult *result)
{
	bool is_expected = size_bytes == this_thread.probe_bytes;
	this_thread.probe_bytes = 0;
	if (!is_expected || this_thread.probe_block ||
	    settings.framework == MODE_IGNORE || capture_is_under_way() ||
	    holders_framework_of_caller() != FRAMEWORK_PYTORCH)
		return false;

	if (!this_thread.was_probe_refused) {
		this_thread.was_probe_refused = true;
		this_thread.probe_bytes = size_bytes / 2;
		*result = CUDA_ERROR_OUT_OF_MEMORY;
		return true;
	}
	*result = driver.mem_alloc_managed(address, size_bytes,
					   CU_MEM_ATTACH_GLOBAL);
	if (*result == CUDA_SUCCESS)
		this_thread.probe_block = *address;
	return *result == CUDA_SUCCESS;
}

/* This waits for the device, which covers the order of any stream. */
CUresult
probe_free(void)
{
	CUdeviceptr address = this_thread.probe_block;
	this_thread.probe_block = 0;
	return driver.mem_free(address);
}
