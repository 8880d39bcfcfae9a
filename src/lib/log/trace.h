/* trace.h: POOL_TRACE, every allocation and free as CSV. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "base/trace_notes.h"
#include "driver/context.h"
#include "log/identity.h"

/* Read this first, to keep the call off the fast path. */
extern atomic_bool trace_is_on;

/* `identity` must last as long as the process. */
void trace_open(const char *pattern, const struct identity *identity);

/* `stream` is NULL for a call that is not stream-ordered. */
void trace_event(bool is_alloc, int device, uint64_t serial, uint64_t bytes,
		 const struct stream_ref *stream);

void trace_mark(int device, enum trace_mark kind, uint64_t value,
		const struct stream_ref *stream);

/* Has the latest events written soon. It does not wait. */
void trace_flush(void);

/* Writes what is left, or warns of what is lost. It never waits long. */
void trace_finish(void);
