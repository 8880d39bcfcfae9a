#include "driver/fence.h"

#include "base/lock.h"
#include "driver/capture.h"
#include "driver/streams.h"

#define POLL_US 100

static atomic_bool was_refused;

bool
fence_covers_contexts(void)
{
	static atomic_int version;
	int found;
	if (version == 0 && driver.get_version(&found) == CUDA_SUCCESS)
		version = found;
	return version >= 12050 && !was_refused;
}

CUresult
fence_mark(struct fence *fence, CUstream stream)
{
	struct context_guard guard;
	CUresult result = context_enter(&guard, fence->context);
	if (result != CUDA_SUCCESS)
		return result;

	if (!fence->event) {
		CUevent event;
		result = driver.event_create(&event, CU_EVENT_DISABLE_TIMING);
		if (result == CUDA_SUCCESS)
			fence->event = event;
	}
	if (result == CUDA_SUCCESS)
		result = stream ? driver.event_record(fence->event, stream)
				: driver.context_record(fence->context,
							fence->event);
	if (!stream && result == CUDA_ERROR_NOT_SUPPORTED)
		was_refused = true;
	context_leave(&guard);
	return result;
}

bool
fence_has_passed(const struct fence *fence)
{
	return CONTEXT_CALL(fence->context, driver.event_query(fence->event)) ==
	       CUDA_SUCCESS;
}

CUresult
fence_wait(const struct fence *fence)
{
	assert(!lock_holds_from(LOCK_TABLE));
	return CONTEXT_CALL(fence->context,
			    driver.event_synchronize(fence->event));
}

void
fence_destroy(struct fence *fence)
{
	if (fence->event)
		CONTEXT_CALL(fence->context,
			     driver.event_destroy(fence->event));
	fence->event = NULL;
}

/* The first look sets the fence, if the driver has one. */
static bool
look_at_context(struct fence *fence, bool *is_marked)
{
	if (!*is_marked && capture_exclude()) {
		*is_marked = fence_covers_contexts() &&
			     fence_mark(fence, NULL) == CUDA_SUCCESS;
		bool is_idle = !fence_covers_contexts() &&
			       streams_are_idle(fence->context);
		capture_allow();
		if (is_idle)
			return true;
	}
	return *is_marked && fence_has_passed(fence);
}

bool
fence_poll_context(CUcontext context, uint64_t limit_us)
{
	struct fence fence = {.context = context};
	bool is_marked = false;
	bool is_idle = look_at_context(&fence, &is_marked);
	for (uint64_t us = 0; !is_idle && us < limit_us; us += POLL_US) {
		clock_sleep_us(POLL_US);
		is_idle = look_at_context(&fence, &is_marked);
	}
	fence_destroy(&fence);
	return is_idle;
}

CUresult
fence_finish(CUcontext context, CUstream stream)
{
	struct fence fence = {.context = context};
	if (!capture_exclude())
		return FENCE_IN_CAPTURE;
	bool is_marked = (stream || fence_covers_contexts()) &&
			 fence_mark(&fence, stream) == CUDA_SUCCESS;
	CUresult result = is_marked ? CUDA_SUCCESS : context_wait(context);
	capture_allow();
	if (is_marked)
		result = fence_wait(&fence);
	fence_destroy(&fence);
	return result;
}
