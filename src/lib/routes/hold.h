/* hold.h: counts the things that keep some memory of the driver's alive. */
#pragma once

#include "driver/context.h"

struct hold {
	atomic_size_t count;
	int device; /* -1 unless it is memory of ours, or charged. */
	/* Called with no lock held, once the count is 0. */
	void (*end)(struct hold *hold, const struct stream_ref *stream);
};

/* The caller has a hold already, or the lock of a table that has one. */
static inline struct hold *
hold_take(struct hold *hold)
{
	hold->count++;
	return hold;
}

/* `hold` may be NULL. With a stream, the driver lets go in that one's order. */
static inline void
hold_drop(struct hold *hold, const struct stream_ref *stream)
{
	if (hold && --hold->count == 0)
		hold->end(hold, stream);
}
