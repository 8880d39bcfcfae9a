#include "driver/streams.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/list.h"
#include "base/lock.h"
#include "driver/context.h"

struct listed_stream {
	struct hash_link link; /* By handle. */
	CUcontext context;
};

/* It is held across queries, so that none is of a destroyed stream. */
static struct mutex lock = MUTEX(LOCK_LEAF);
static struct hash streams;

static struct listed_stream *
stream_of(struct hash_link *link)
{
	return CONTAINER_OF(link, struct listed_stream, link);
}

bool
streams_add(CUcontext context, CUstream handle)
{
	struct listed_stream *stream = malloc(sizeof(*stream));
	if (!stream)
		return false;
	stream->context = context;
	mutex_lock(&lock);
	hash_insert(&streams, &stream->link, (uintptr_t)handle);
	mutex_unlock(&lock);
	return true;
}

void
streams_remove(CUstream handle)
{
	mutex_lock(&lock);
	struct hash_link *link = hash_take(&streams, (uintptr_t)handle);
	mutex_unlock(&lock);
	if (link)
		free(stream_of(link));
}

static void
forget_locked(struct hash_link *link, void *context)
{
	if (stream_of(link)->context != context)
		return;
	hash_remove(&streams, link);
	free(stream_of(link));
}

void
streams_forget_context(CUcontext context)
{
	mutex_lock(&lock);
	hash_for_each(&streams, forget_locked, context);
	mutex_unlock(&lock);
}

struct survey {
	CUcontext context;
	bool is_idle;
};

static void
ask_locked(struct hash_link *link, void *argument)
{
	struct survey *survey = argument;
	if (survey->is_idle && stream_of(link)->context == survey->context)
		survey->is_idle = driver.stream_query((CUstream)link->key) !=
				  CUDA_ERROR_NOT_READY;
}

bool
streams_are_idle(CUcontext context)
{
	struct context_guard guard;
	if (context_enter(&guard, context) != CUDA_SUCCESS)
		return false;
	struct survey survey = {
		context, driver.stream_query(CU_STREAM_LEGACY) == CUDA_SUCCESS};
	mutex_lock(&lock);
	hash_for_each(&streams, ask_locked, &survey);
	mutex_unlock(&lock);
	context_leave(&guard);
	return survey.is_idle;
}
