#include "driver/green.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/list.h"
#include "base/lock.h"

struct record {
	struct list link;
	struct green green;
	struct list streams;
};

struct green_stream {
	struct hash_link by_handle;
	struct list link; /* In its record, until it is taken. */
	CUcontext primary;
};

static struct mutex lock = MUTEX(LOCK_LEAF);
static struct list records = {&records, &records}; /* Guarded by lock. */
static struct hash streams;                        /* Guarded by lock. */
static atomic_bool has_had_record;

static struct record *
record_of(struct list *link)
{
	return CONTAINER_OF(link, struct record, link);
}

static struct record *
find_locked(CUcontext context)
{
	LIST_FOR_EACH (link, &records)
		if (record_of(link)->green.context == context)
			return record_of(link);
	return NULL;
}

bool
green_add(const struct green *green)
{
	struct record *record = malloc(sizeof(*record));
	if (!record)
		return false;
	record->green = *green;
	list_init(&record->streams);
	mutex_lock(&lock);
	list_append(&records, &record->link);
	has_had_record = true;
	mutex_unlock(&lock);
	return true;
}

bool
green_find(const struct CUgreenCtx_st *handle, struct green *green)
{
	bool is_found = false;
	mutex_lock(&lock);
	LIST_FOR_EACH (link, &records) {
		if (record_of(link)->green.handle == handle) {
			*green = record_of(link)->green;
			is_found = true;
		}
	}
	mutex_unlock(&lock);
	return is_found;
}

CUcontext
green_owner(CUcontext context)
{
	if (!has_had_record)
		return context;
	mutex_lock(&lock);
	struct record *record = find_locked(context);
	CUcontext owner = record ? record->green.primary : context;
	mutex_unlock(&lock);
	return owner;
}

CUcontext
green_current(void)
{
	CUcontext context = NULL;
	if (has_had_record)
		DRIVER_UNDO(driver.context_current(&context));
	return green_owner(context) != context ? context : NULL;
}

static void
drop_stream_locked(struct green_stream *stream)
{
	hash_remove(&streams, &stream->by_handle);
	list_remove(&stream->link);
	free(stream);
}

static struct green_stream *
stream_of(struct hash_link *link)
{
	return CONTAINER_OF(link, struct green_stream, by_handle);
}

static void
drop_if_dead_locked(struct hash_link *link, void *ended)
{
	if (stream_of(link)->primary == ended)
		drop_stream_locked(stream_of(link));
}

CUcontext
green_remove_next(CUcontext ended)
{
	CUcontext removed = NULL;
	mutex_lock(&lock);
	hash_for_each(&streams, drop_if_dead_locked, ended);
	LIST_FOR_EACH (link, &records) {
		struct record *record = record_of(link);
		if (record->green.context != ended &&
		    record->green.primary != ended)
			continue;
		LIST_FOR_EACH (member, &record->streams)
			drop_stream_locked(CONTAINER_OF(
				member, struct green_stream, link));
		removed = record->green.context;
		list_remove(link);
		free(record);
		break;
	}
	mutex_unlock(&lock);
	return removed;
}

bool
green_add_stream(CUcontext context, CUstream handle)
{
	if (!has_had_record)
		return true;
	mutex_lock(&lock);
	struct record *record = find_locked(context);
	struct green_stream *stream = record ? malloc(sizeof(*stream)) : NULL;
	if (stream) {
		stream->primary = record->green.primary;
		hash_insert(&streams, &stream->by_handle, (uintptr_t)handle);
		list_append(&record->streams, &stream->link);
	}
	mutex_unlock(&lock);
	return !record || stream;
}

CUcontext
green_remove_stream(CUstream handle)
{
	if (!has_had_record)
		return NULL;
	mutex_lock(&lock);
	struct hash_link *link = hash_find(&streams, (uintptr_t)handle);
	CUcontext primary = link ? stream_of(link)->primary : NULL;
	if (link)
		drop_stream_locked(stream_of(link));
	mutex_unlock(&lock);
	return primary;
}

CUstream
green_take_stream(CUcontext context)
{
	CUstream handle = NULL;
	mutex_lock(&lock);
	struct record *record = find_locked(context);
	if (record && !list_is_empty(&record->streams)) {
		struct green_stream *stream = CONTAINER_OF(
			record->streams.next, struct green_stream, link);
		list_remove(&stream->link);
		handle = (CUstream)(uintptr_t)stream->by_handle.key;
	}
	mutex_unlock(&lock);
	return handle;
}
