/* backing.h: where the memory comes from that fills holes in the vmm arena. */
#pragma once

#include "pool/types.h"

/* Holes of one range of addresses, which nothing else can take meanwhile. */
struct holes {
	struct va_range *va;
	const struct span *spans;
	size_t count;
	/* They lie in a paged segment, and are counted as absent. */
	bool are_absent;
	/* One tensor will have all of this, so one handle may back it. */
	struct span unshared;
};

/* Puts memory behind all of them, or none. For absent ones it keeps the lock.
 */
CUresult backing_fill_may_unlock(struct pool *pool,
				 const struct pool_request *request,
				 const struct holes *holes);

/* Whether the cap and the card allow that many bytes of new pages. */
bool backing_has_room(struct pool *pool, const struct pool_request *request,
		      uint64_t bytes, bool uses_headroom);
