#include "driver/capture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"

struct capture {
	struct list link;
	struct stream_ref stream;
	CUstreamCaptureMode mode;
	pthread_t thread;
};

/*
 * Each side raises its own count and then reads the other's, so at least one
 * of them sees the clash.
 */
atomic_uint capture_count;
static atomic_uint excluder_count;
static atomic_bool has_happened;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list captures = {&captures, &captures}; /* Guarded by lock. */

bool
capture_exclude(void)
{
	if (capture_count > 0)
		return false;
	excluder_count++;
	if (capture_count == 0)
		return true;
	excluder_count--;
	return false;
}

void
capture_allow(void)
{
	excluder_count--;
}

bool
capture_has_happened(void)
{
	return has_happened;
}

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
	if (capture_count == 0 || context_enter(&guard, NULL) != CUDA_SUCCESS)
		return false;
	CUstreamCaptureMode own_mode = guard.mode;
	context_leave(&guard);
	if (own_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return false;

	bool forbidden = false;
	pthread_mutex_lock(&lock);
	LIST_FOR_EACH (link, &captures) {
		struct capture *other =
			CONTAINER_OF(link, struct capture, link);
		if (pthread_equal(other->thread, pthread_self()))
			forbidden |=
				other->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
		else if (own_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
			forbidden |= other->mode == own_mode;
	}
	pthread_mutex_unlock(&lock);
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

	has_happened = true;
	capture_count++;
	while (excluder_count > 0)
		clock_sleep_us(50);
	return capture;
}

void
capture_confirm(struct capture *capture, bool has_begun)
{
	if (!has_begun) {
		free(capture);
		capture_count--;
		return;
	}
	pthread_mutex_lock(&lock);
	list_append(&captures, &capture->link);
	pthread_mutex_unlock(&lock);
}

struct capture *
capture_detach(const struct stream_ref *stream)
{
	struct capture *found = NULL;
	pthread_mutex_lock(&lock);
	LIST_FOR_EACH (link, &captures) {
		struct capture *capture =
			CONTAINER_OF(link, struct capture, link);
		if (capture->stream.handle == stream->handle &&
		    capture->stream.context == stream->context &&
		    capture->stream.thread_id == stream->thread_id) {
			list_remove(link);
			found = capture;
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	return found;
}

void
capture_forget_context(CUcontext context)
{
	pthread_mutex_lock(&lock);
	LIST_FOR_EACH (link, &captures) {
		struct capture *capture =
			CONTAINER_OF(link, struct capture, link);
		if (capture->stream.context == context) {
			list_remove(link);
			capture_confirm(capture, false);
		}
	}
	pthread_mutex_unlock(&lock);
}
