#include "log/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/message.h"
#include "base/output.h"

#define LINE_LIMIT 128

/* Serials are per device; this keeps the ids of devices apart. */
#define IDS_PER_DEVICE UINT64_C(1000000000000)

struct stream_number {
	struct hash_link link;
	size_t number;
};

atomic_bool trace_is_on;

static struct mutex lock = MUTEX(LOCK_LEAF);
/* All guarded by lock. */
static struct output file;
static struct hash stream_numbers;
static char lines[64 * 1024];
static size_t length;
static uint64_t started_us;

static void
flush_locked(void)
{
	int error = trace_is_on ? output_write(&file, lines, length) : 0;
	length = 0;
	if (error) {
		trace_is_on = false;
		message(LEVEL_WARN,
			"cannot write POOL_TRACE %s (%s); the trace ends here",
			file.path, strerror(error));
	}
}

/* Two processes cannot share a trace, and an old one is not ours to erase. */
static int
open_beside(int pid)
{
	char wanted[PATH_MAX];
	memcpy(wanted, file.path, sizeof(wanted));
	const char *extension = strrchr(wanted, '.');
	if (!extension || strchr(extension, '/'))
		extension = wanted + strlen(wanted);

	int error = EEXIST;
	for (int i = 0; i < 1000 && error == EEXIST; i++) {
		if (snprintf(file.path, sizeof(file.path), "%.*s.%d%s%.0d%s",
			     (int)(extension - wanted), wanted, pid,
			     i > 0 ? "-" : "", i,
			     extension) >= (int)sizeof(file.path))
			return ENAMETOOLONG;
		error = output_open_alone(&file);
	}
	if (!error)
		message(LEVEL_WARN, "%s has a trace already; writing %s",
			wanted, file.path);
	return error;
}

void
trace_open(const char *pattern, const struct identity *identity)
{
	int error = identity_expand_path(identity, pattern, ".csv", file.path,
					 sizeof(file.path))
			    ? output_open_alone(&file)
			    : ENAMETOOLONG;
	if (error == EEXIST)
		error = open_beside(identity->pid);
	if (error) {
		message(LEVEL_WARN,
			"cannot write POOL_TRACE %s (%s); there is no trace",
			pattern, strerror(error));
		return;
	}

	started_us = identity->started_us;
	length = (size_t)snprintf(lines, sizeof(lines),
				  "op,id,bytes,stream,device,time_us\n");
	trace_is_on = true;
	flush_locked();
}

static size_t
stream_number_locked(const struct stream_ref *stream)
{
	if (!stream || !stream->handle || stream->handle == CU_STREAM_LEGACY)
		return 0;
	uint64_t key = stream->thread_id ? stream->thread_id
					 : (uintptr_t)stream->handle;
	struct hash_link *link = hash_find(&stream_numbers, key);
	if (link)
		return ((struct stream_number *)link)->number;

	struct stream_number *entry = malloc(sizeof(*entry));
	if (!entry)
		return 0;
	hash_insert(&stream_numbers, &entry->link, key);
	entry->number = stream_numbers.count;
	return entry->number;
}

void
trace_event(bool is_alloc, int device, uint64_t serial, uint64_t bytes,
	    const struct stream_ref *stream)
{
	mutex_lock(&lock);
	length += (size_t)snprintf(lines + length, LINE_LIMIT,
				   "%s,%" PRIu64 ",%" PRIu64 ",%zu,%d,%" PRIu64
				   "\n",
				   is_alloc ? "alloc" : "free",
				   (uint64_t)device * IDS_PER_DEVICE + serial,
				   bytes, stream_number_locked(stream), device,
				   clock_now_us() - started_us);
	if (length + LINE_LIMIT > sizeof(lines))
		flush_locked();
	mutex_unlock(&lock);
}

void
trace_flush(void)
{
	if (!trace_is_on || !mutex_lock_within(&lock, 500))
		return;
	if (length > 0)
		flush_locked();
	mutex_unlock(&lock);
}
