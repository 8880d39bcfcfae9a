#include "device/pending_frees.h"

#include <stdlib.h>

#include "base/list.h"
#include "driver/capture.h"
#include "driver/fence.h"

struct lingerer {
	struct list link;
	struct device *device;
	struct fence fence;
	uint64_t charged_bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list lingerers = {&lingerers, &lingerers}; /* Oldest first. */

static void
end_locked(struct lingerer *lingerer)
{
	list_remove(&lingerer->link);
	budget_credit(&lingerer->device->budget, lingerer->charged_bytes);
	fence_destroy(&lingerer->fence);
	free(lingerer);
}

/* Looking at the oldest two keeps the list short at constant cost. */
static uint64_t
collect(struct device *device, size_t look_limit)
{
	uint64_t bytes = 0;
	pthread_mutex_lock(&lock);
	bool may_ask = !list_is_empty(&lingerers) && capture_exclude();
	LIST_FOR_EACH (link, &lingerers) {
		struct lingerer *lingerer =
			CONTAINER_OF(link, struct lingerer, link);
		if (look_limit-- == 0)
			break;
		if (may_ask && fence_has_passed(&lingerer->fence))
			end_locked(lingerer);
		else if (lingerer->device == device)
			bytes += lingerer->charged_bytes;
	}
	if (may_ask)
		capture_allow();
	pthread_mutex_unlock(&lock);
	return bytes;
}

void
lingering_add(struct device *device, const struct place *order,
	      uint64_t charged_bytes)
{
	collect(device, 2);
	struct lingerer *lingerer = malloc(sizeof(*lingerer));
	if (!lingerer) {
		budget_credit(&device->budget, charged_bytes);
		return;
	}
	*lingerer = (struct lingerer){.device = device,
				      .fence = {.context = order->context},
				      .charged_bytes = charged_bytes};
	bool is_marked =
		fence_mark(&lingerer->fence, order->stream) == CUDA_SUCCESS;

	pthread_mutex_lock(&lock);
	list_append(&lingerers, &lingerer->link);
	if (!is_marked)
		end_locked(lingerer);
	pthread_mutex_unlock(&lock);
}

uint64_t
lingering_collect(struct device *device)
{
	return collect(device, SIZE_MAX);
}

void
lingering_forget_context(CUcontext context)
{
	pthread_mutex_lock(&lock);
	LIST_FOR_EACH (link, &lingerers) {
		struct lingerer *lingerer =
			CONTAINER_OF(link, struct lingerer, link);
		if (lingerer->fence.context == context) {
			lingerer->fence.event = NULL;
			end_locked(lingerer);
		}
	}
	pthread_mutex_unlock(&lock);
}
