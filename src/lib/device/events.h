/*
 * events.h: every allocation and free, of any route, is counted and traced
 * here. A framework's segment is traced as its tensors instead.
 */
#pragma once

#include "device/device.h"
#include "log/trace.h"
#include "pool/unpooled.h"

struct allocation {
	uint64_t size_bytes;
	uint64_t serial;
	struct origin origin;
	bool is_counted; /* Its owner does that, while it has the pool's lock.
			  */
};

/* Gives an uncounted one its serial. `stream` is NULL for a plain call. */
static inline void
device_note_alloc(struct device *device, struct allocation *allocation,
		  const struct stream_ref *stream)
{
	if (!allocation->is_counted)
		allocation->serial =
			pool_count_unpooled(device->pool, allocation->origin,
					    allocation->size_bytes, true);
	if (trace_is_on && allocation->origin.cache == CACHE_NONE)
		trace_event(true, device->ordinal, allocation->serial,
			    allocation->size_bytes, stream);
}

static inline void
device_note_free(struct device *device, const struct allocation *allocation,
		 const struct stream_ref *stream)
{
	if (!allocation->is_counted)
		pool_count_unpooled(device->pool, allocation->origin,
				    allocation->size_bytes, false);
	if (trace_is_on && allocation->origin.cache == CACHE_NONE)
		trace_event(false, device->ordinal, allocation->serial,
			    allocation->size_bytes, stream);
}

#define ALLOCATION_OF(block)                                                   \
	(&(struct allocation){(block)->size_bytes, (block)->serial,            \
			      (block)->origin, .is_counted = true})
