#include "driver/capture.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/list.h"
#include "base/lock.h"

struct capture {
	struct list link;
	struct stream_ref stream;
	CUstreamCaptureMode mode;
	pthread_t thread;
};

struct gate capture_gate;
_Atomic uint64_t capture_graph_count;

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct list captures = {&captures, &captures}; /* Guarded by lock. */

bool
capture_driver_includes(CUstream stream)
{
	/* The legacy stream answers with an error while it is out of bounds. */
	CUstreamCaptureStatus status;
	return driver.stream_is_capturing(stream, &status) != CUDA_SUCCESS ||
	       status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool
capture_forbids_allocation(void)
{
	struct context_guard guard;
	if (!capture_is_under_way() ||
	    context_enter(&guard, NULL) != CUDA_SUCCESS)
		return false;
	CUstreamCaptureMode own_mode = guard.mode;
	context_leave(&guard);
	if (own_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return false;

	bool forbidden = false;
	mutex_lock(&lock);
	LIST_FOR_EACH (link, &captures) {
		struct capture *other =
			CONTAINER_OF(link, struct capture, link);
		if (pthread_equal(other->thread, pthread_self()))
			forbidden |=
				other->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
		else if (own_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
			forbidden |= other->mode == own_mode;
	}
	mutex_unlock(&lock);
	return forbidden;
}

struct capture *
capture_announce(const struct stream_ref *stream, CUstreamCaptureMode mode)
{
	struct capture *capture = malloc(sizeof(*capture));
	if (!capture)
		return NULL;
	*capture = (struct capture){
		.stream = *stream, .mode = mode, .thread = pthread_self()};

	capture_graph_count++;
	capture_gate.closer_count++;
	gate_drain(&capture_gate, 0, UINT64_MAX);
	return capture;
}

void
capture_confirm(struct capture *capture, bool has_begun)
{
	if (!has_begun) {
		free(capture);
		capture_graph_count++;
		capture_gate.closer_count--;
		return;
	}
	mutex_lock(&lock);
	list_append(&captures, &capture->link);
	mutex_unlock(&lock);
}

struct capture *
capture_detach(const struct stream_ref *stream)
{
	struct capture *found = NULL;
	mutex_lock(&lock);
	LIST_FOR_EACH (link, &captures) {
		struct capture *capture =
			CONTAINER_OF(link, struct capture, link);
		if (stream_ref_equals(&capture->stream, stream)) {
			list_remove(link);
			found = capture;
			break;
		}
	}
	mutex_unlock(&lock);
	return found;
}

void
capture_forget_context(CUcontext context)
{
	mutex_lock(&lock);
	LIST_FOR_EACH (link, &captures) {
		struct capture *capture =
			CONTAINER_OF(link, struct capture, link);
		if (capture->stream.context == context) {
			list_remove(link);
			capture_confirm(capture, false);
		}
	}
	mutex_unlock(&lock);
}
