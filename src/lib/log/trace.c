#include "log/trace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/message.h"
#include "base/units.h"
#include "log/writer.h"

#define LINE_LIMIT 128

/* Past this, all are forgotten, and one that is still in use is renumbered. */
#define STREAM_LIMIT 16384

struct stream_number {
	struct hash_link link;
	size_t number;
};

atomic_bool trace_is_on;

static struct writer writer;

static struct mutex lock = MUTEX(LOCK_LEAF);
/* All guarded by lock. */
static struct hash stream_numbers;
static size_t last_stream_number;
static char lines[63 * 1024];
static size_t length;
static uint64_t line_count;
static uint64_t started_us;

static void
enqueue_locked(bool is_last)
{
	if (length > 0)
		writer_add(&writer, lines, length, line_count, is_last);
	length = 0;
	line_count = 0;
}

static void
format_note(struct buffer *out, const char *text)
{
	buffer_add(out, TRACE_NOTE_PREFIX "%s\n", text);
}

static void *
run_writer(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "vrampool-trace");
	writer_run(&writer);
}

void
trace_open(const char *pattern, const struct identity *identity)
{
	struct delivery *delivery = &writer.delivery;
	if (!identity_expand_path(identity, pattern, ".csv",
				  delivery->file.path, PATH_MAX)) {
		message(LEVEL_WARN,
			"cannot write POOL_TRACE (its path is too long); there is no trace");
		return;
	}
	/* Two processes cannot share a trace, nor may one erase an old one. */
	delivery->file.is_exclusive = true;
	delivery->setting = "POOL_TRACE";
	delivery->header = "op,id,bytes,stream,device,time_us\n";
	delivery->format_note = format_note;
	writer.limit_bytes = 64 * MIB;
	writer_start(&writer, run_writer);
	started_us = identity->started_us;
	trace_is_on = true;
}

static void
forget_stream(struct hash_link *link, void *unused)
{
	(void)unused;
	hash_remove(&stream_numbers, link);
	free(link);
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

	if (stream_numbers.count == STREAM_LIMIT)
		hash_for_each(&stream_numbers, forget_stream, NULL);
	struct stream_number *entry = malloc(sizeof(*entry));
	if (!entry)
		return 0;
	hash_insert(&stream_numbers, &entry->link, key);
	entry->number = ++last_stream_number;
	return entry->number;
}

/* Returns whether the writer is to be woken. */
static bool
add_line_locked(bool is_alloc, int device, uint64_t id, uint64_t bytes,
		const struct stream_ref *stream)
{
	length += (size_t)snprintf(lines + length, LINE_LIMIT,
				   "%s,%" PRIu64 ",%" PRIu64 ",%zu,%d,%" PRIu64
				   "\n",
				   is_alloc ? "alloc" : "free", id, bytes,
				   stream_number_locked(stream), device,
				   clock_now_us() - started_us);
	line_count++;
	bool is_full = length + LINE_LIMIT > sizeof(lines);
	if (is_full)
		enqueue_locked(false);
	return is_full;
}

void
trace_event(bool is_alloc, int device, uint64_t serial, uint64_t bytes,
	    const struct stream_ref *stream)
{
	uint64_t id = (uint64_t)device * TRACE_IDS_PER_DEVICE + serial;
	mutex_lock(&lock);
	bool is_full = add_line_locked(is_alloc, device, id, bytes, stream);
	mutex_unlock(&lock);
	if (is_full)
		writer_wake(&writer);
}

void
trace_mark(int device, enum trace_mark kind, uint64_t value,
	   const struct stream_ref *stream)
{
	uint64_t id =
		kind * TRACE_MARK_UNIT + min_u64(value, TRACE_MARK_UNIT - 1);
	mutex_lock(&lock);
	bool is_full = add_line_locked(true, device, id, 0, stream);
	is_full |= add_line_locked(false, device, id, 0, stream);
	mutex_unlock(&lock);
	if (is_full)
		writer_wake(&writer);
}

void
trace_flush(void)
{
	if (!trace_is_on)
		return;
	mutex_lock(&lock);
	/* While the file is behind, only full batches are worth their room. */
	if (writer.done_count == writer.added_count)
		enqueue_locked(false);
	mutex_unlock(&lock);
	writer_wake(&writer);
}

void
trace_finish(void)
{
	if (!trace_is_on)
		return;
	/* A signal handler may have interrupted the lock's holder. */
	bool is_whole = mutex_lock_within(&lock, 500);
	if (is_whole) {
		enqueue_locked(true);
		mutex_unlock(&lock);
	}
	if (writer_finish(&writer) == WRITER_STUCK || !is_whole)
		message(LEVEL_WARN,
			"POOL_TRACE could not be finished, so it may lack its last events");
}
