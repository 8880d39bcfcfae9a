#include "device/pending_frees.h"

#include <stdlib.h>

#include "base/list.h"
#include "driver/capture.h"
#include "driver/fence.h"

struct pending_free {
	struct list link;
	struct device *device;
	struct fence fence;
	uint64_t charged_bytes;
};

static struct mutex lock = MUTEX(LOCK_TABLE);
static struct list pending_frees = {&pending_frees,
				    &pending_frees}; /* Oldest first. */

static void
end_locked(struct pending_free *pending)
{
	list_remove(&pending->link);
	budget_release(&pending->device->budget, pending->charged_bytes);
	fence_destroy(&pending->fence);
	free(pending);
}

/* Looking at the oldest two keeps the list short at constant cost. */
static uint64_t
collect(struct device *device, size_t look_limit)
{
	uint64_t bytes = 0;
	mutex_lock(&lock);
	bool may_ask = !list_is_empty(&pending_frees) && capture_exclude();
	LIST_FOR_EACH (link, &pending_frees) {
		struct pending_free *pending =
			CONTAINER_OF(link, struct pending_free, link);
		if (look_limit-- == 0)
			break;
		if (may_ask && fence_has_passed(&pending->fence))
			end_locked(pending);
		else if (pending->device == device)
			bytes += pending->charged_bytes;
	}
	if (may_ask)
		capture_allow();
	mutex_unlock(&lock);
	return bytes;
}

void
pending_frees_add(struct device *device, const struct stream_ref *stream,
		  uint64_t charged_bytes)
{
	collect(device, 2);
	struct pending_free *pending = malloc(sizeof(*pending));
	if (!pending) {
		budget_release(&device->budget, charged_bytes);
		return;
	}
	*pending = (struct pending_free){.device = device,
					 .fence = {.context = stream->context},
					 .charged_bytes = charged_bytes};
	bool is_marked =
		fence_mark(&pending->fence, stream->handle) == CUDA_SUCCESS;

	mutex_lock(&lock);
	list_append(&pending_frees, &pending->link);
	if (!is_marked)
		end_locked(pending);
	mutex_unlock(&lock);
}

uint64_t
pending_frees_collect(struct device *device)
{
	return collect(device, SIZE_MAX);
}

void
pending_frees_forget_context(CUcontext context)
{
	mutex_lock(&lock);
	LIST_FOR_EACH (link, &pending_frees) {
		struct pending_free *pending =
			CONTAINER_OF(link, struct pending_free, link);
		if (pending->fence.context == context) {
			pending->fence.event = NULL;
			end_locked(pending);
		}
	}
	mutex_unlock(&lock);
}
