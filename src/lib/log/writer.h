/*
 * writer.h: a queue of records, and the thread that writes them, so that a slow
 * disk or reader holds up nobody else. The log and the trace have one each.
 *
 * Nothing here takes a lock or calls malloc(), and errno is left alone. So it
 * may be called under any lock, and from _exit() in a signal handler.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "log/delivery.h"

/* It starts zeroed, but for `delivery` and `limit_bytes`. */
struct writer {
	struct delivery delivery; /* The thread's own. */
	size_t limit_bytes;       /* Records that do not fit are lost. */

	int pid;
	bool has_thread;
	atomic_bool is_claimed; /* By the thread, or until then a caller. */
	struct queued *_Atomic added; /* The newest first. */
	struct queued *taken;         /* The oldest first; the thread's own. */
	_Atomic size_t queued_bytes;
	_Atomic uint64_t dropped_count; /* Since the last one was added. */
	_Atomic uint64_t added_count;
	_Atomic uint64_t done_count;
	/* These times are 0 while they do not apply. */
	_Atomic uint64_t writing_since_ms;
	_Atomic uint64_t blocked_since_ms;
	_Atomic uint64_t finishing_since_ms;
	atomic_bool has_lost_last;
	/* Futexes, for the thread and for those who wait for it. */
	atomic_uint wake_count;
	atomic_uint progress_count;
};

enum writer_end {
	WRITER_DONE,
	WRITER_LOST,  /* The last record could be written nowhere. */
	WRITER_STUCK, /* The thread is in a write that has not returned. */
};

/* `run` is the thread's function, and must call writer_run(). */
void writer_start(struct writer *writer, void *(*run)(void *unused));
_Noreturn void writer_run(struct writer *writer);

/*
 * Queues a copy, which counts as `count` if it is lost. NULL is a record that
 * is lost already. The last record may pass the limit.
 */
void writer_add(struct writer *writer, const char *text, size_t length,
		uint64_t count, bool is_last);

/* Has the queue written soon. */
void writer_wake(struct writer *writer);

/*
 * As above, but returns once it is written, so that it survives a crash. It
 * does not wait for a reader, and waits only briefly for a disk.
 */
void writer_flush(struct writer *writer);

/* Whether a write has gone on for so long that it may never return. */
bool writer_is_stuck(const struct writer *writer);

/* Gives up what cannot be written now, and says so. It can be used again. */
enum writer_end writer_finish(struct writer *writer);
