#include "driver/context_list.h"

#include <stdlib.h>

#include "base/lock.h"
#include "driver/capture.h"
#include "driver/fence.h"

static struct mutex lock = MUTEX(LOCK_LEAF);
static CUcontext *contexts; /* Guarded by lock, as are the next two. */
static size_t count;
static bool is_incomplete;

void
context_list_add(CUcontext context)
{
	mutex_lock(&lock);
	CUcontext *larger = realloc(contexts, (count + 1) * sizeof(CUcontext));
	if (larger) {
		contexts = larger;
		contexts[count++] = context;
	}
	is_incomplete |= !larger;
	mutex_unlock(&lock);
}

void
context_list_remove(CUcontext context)
{
	mutex_lock(&lock);
	for (size_t i = count; i-- > 0;)
		if (contexts[i] == context)
			contexts[i] = contexts[--count];
	mutex_unlock(&lock);
}

static bool
poll_one(CUcontext context, uint64_t deadline_ms, bool (*goes_on)(void))
{
	struct fence fence = {.context = context};
	if (!capture_exclude())
		return false;
	bool is_marked = fence_mark(&fence, NULL) == CUDA_SUCCESS;
	capture_allow();
	bool has_passed = false;
	struct backoff backoff = {.limit_ms = UINT64_MAX};
	while (is_marked && !(has_passed = fence_has_passed(&fence)) &&
	       clock_now_ms() < deadline_ms && goes_on())
		backoff_sleep(&backoff);
	fence_destroy(&fence);
	return has_passed;
}

/* A fence on a primary context covers its green ones. */
static bool
poll_primary(CUdevice device, uint64_t deadline_ms, bool (*goes_on)(void))
{
	unsigned flags;
	int is_active;
	CUcontext context;
	if (driver.primary_state(device, &flags, &is_active) != CUDA_SUCCESS)
		return false;
	if (!is_active)
		return true;
	if (driver.primary_retain(&context, device) != CUDA_SUCCESS)
		return false;
	bool has_passed = poll_one(context, deadline_ms, goes_on);
	DRIVER_UNDO(driver.primary_release(device));
	return has_passed;
}

bool
context_list_poll(uint64_t deadline_ms, bool (*goes_on)(void))
{
	int device_count;
	if (driver.device_count(&device_count) != CUDA_SUCCESS)
		return false;
	for (int device = 0; device < device_count; device++)
		if (!poll_primary(device, deadline_ms, goes_on))
			return false;
	for (size_t i = 0;; i++) {
		mutex_lock(&lock);
		CUcontext context = i < count ? contexts[i] : NULL;
		bool is_complete = !is_incomplete;
		mutex_unlock(&lock);
		if (!context)
			return is_complete;
		if (!poll_one(context, deadline_ms, goes_on))
			return false;
	}
}
