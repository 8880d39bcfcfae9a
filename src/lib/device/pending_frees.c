#include "device/pending_frees.h"

#include <stdlib.h>

#include "base/list.h"
#include "driver/capture.h"
#include "driver/fence.h"

#define POLL_LIMIT 16

struct pending_free {
	struct list link;
	struct device *device;
	struct fence fence;
	uint64_t charged_bytes;
	bool is_marked;
	unsigned waiter_count;
	bool has_ended; /* Its last waiter frees it. */
};

static struct mutex lock = MUTEX(LOCK_TABLE);
static struct list pending_frees = {&pending_frees,
				    &pending_frees}; /* Oldest first. */
static atomic_size_t pending_count;

static void
let_go_locked(struct pending_free *pending)
{
	if (!pending->has_ended || pending->waiter_count > 0)
		return;
	fence_destroy(&pending->fence);
	free(pending);
}

static void
end_locked(struct pending_free *pending)
{
	list_remove(&pending->link);
	pending_count--;
	budget_release(&pending->device->budget, pending->charged_bytes);
	pending->has_ended = true;
	let_go_locked(pending);
}

/* One whose stream could not be marked is behind the whole context. */
static bool
has_passed_locked(struct pending_free *pending)
{
	if (!pending->is_marked && !fence_covers_contexts())
		return fence_poll_context(pending->fence.context, 0);
	if (!pending->is_marked && capture_exclude()) {
		pending->is_marked =
			fence_mark(&pending->fence, NULL) == CUDA_SUCCESS;
		capture_allow();
	}
	return pending->is_marked && fence_has_passed(&pending->fence);
}

static uint64_t
collect(struct device *device, size_t look_limit)
{
	uint64_t bytes = 0;
	mutex_lock(&lock);
	LIST_FOR_EACH (link, &pending_frees) {
		struct pending_free *pending =
			CONTAINER_OF(link, struct pending_free, link);
		if (look_limit-- == 0)
			break;
		if (has_passed_locked(pending))
			end_locked(pending);
		else if (pending->device == device)
			bytes += pending->charged_bytes;
	}
	mutex_unlock(&lock);
	return bytes;
}

/* Looking at the oldest few keeps the list short at constant cost. */
void
pending_frees_poll(void)
{
	if (pending_count > 0)
		collect(NULL, POLL_LIMIT);
}

void
pending_frees_add(struct device *device, const struct stream_ref *stream,
		  uint64_t charged_bytes)
{
	pending_frees_poll();
	struct pending_free *pending = malloc(sizeof(*pending));
	if (!pending) {
		/* With no host memory, only a wait can make the cap hold. */
		fence_finish(stream->context, stream->handle);
		budget_release(&device->budget, charged_bytes);
		return;
	}
	*pending = (struct pending_free){.device = device,
					 .fence = {.context = stream->context},
					 .charged_bytes = charged_bytes};
	pending->is_marked =
		stream->handle &&
		fence_mark(&pending->fence, stream->handle) == CUDA_SUCCESS;

	mutex_lock(&lock);
	list_append(&pending_frees, &pending->link);
	pending_count++;
	mutex_unlock(&lock);
}

static bool
wait_for_oldest(struct device *device)
{
	struct pending_free *oldest = NULL;
	mutex_lock(&lock);
	LIST_FOR_EACH (link, &pending_frees) {
		oldest = CONTAINER_OF(link, struct pending_free, link);
		if (oldest->device == device && oldest->is_marked)
			break;
		oldest = NULL;
	}
	struct fence fence = oldest ? oldest->fence : (struct fence){0};
	if (oldest)
		oldest->waiter_count++;
	mutex_unlock(&lock);
	if (!oldest)
		return false;

	bool has_waited = fence_wait(&fence) == CUDA_SUCCESS;
	mutex_lock(&lock);
	oldest->waiter_count--;
	if (has_waited && !oldest->has_ended)
		end_locked(oldest);
	else
		let_go_locked(oldest);
	mutex_unlock(&lock);
	return has_waited;
}

bool
pending_frees_wait(struct device *device, uint64_t size_bytes)
{
	bool has_waited = false;
	while (budget_is_capped(&device->budget) &&
	       budget_available_bytes(&device->budget) < size_bytes &&
	       wait_for_oldest(device))
		has_waited = true;
	return has_waited;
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
