/*
 * segment_pages.h: the pages of one paged segment. Inline, since each tensor
 * consults them.
 *
 * A page's stamp says when a tensor on it was last freed. Stamps come from the
 * pool's paging clock, which rises at each free and keeps up with the time.
 */
#pragma once

#include "pool/types.h"

/* A graph may use the page, so it stays until its segment is freed. */
#define STAMP_PINNED UINT64_MAX

#define STAMPS_PER_MS (UINT64_C(1) << 20)

struct segment_pages {
	struct va_range *va;
	/* With CACHE_PINNED, another party knows of all its pages. */
	struct origin origin;
	uint64_t start; /* Of the first page. */
	unsigned shift; /* Turns bytes into pages. */
	uint64_t stamps[];
};

static inline void
paging_set_time_locked(struct pool *pool, uint64_t now_ms)
{
	pool->paging.clock =
		max_u64(pool->paging.clock, now_ms * STAMPS_PER_MS);
}

static inline void
segment_pages_stamp(struct segment_pages *pages, uint64_t start,
		    uint64_t size_bytes, uint64_t stamp)
{
	size_t last = (start + size_bytes - 1 - pages->start) >> pages->shift;
	for (size_t i = (start - pages->start) >> pages->shift; i <= last; i++)
		pages->stamps[i] = max_u64(pages->stamps[i], stamp);
}

static inline uint64_t
segment_pages_latest(const struct segment_pages *pages, struct span span)
{
	uint64_t stamp = 0;
	size_t end = (span.end - pages->start) >> pages->shift;
	for (size_t i = (span.start - pages->start) >> pages->shift; i < end;
	     i++)
		stamp = max_u64(stamp, pages->stamps[i]);
	return stamp;
}

/* Whether a tensor has all its pages, and shares no large handle. */
static inline bool
segment_pages_suit(const struct segment_pages *pages, uint64_t start,
		   uint64_t size_bytes)
{
	const struct va_range *va = pages->va;
	uint64_t end = start + size_bytes;
	size_t first = (start - va->start) >> pages->shift;
	size_t last = (end - 1 - va->start) >> pages->shift;
	for (size_t i = first; i <= last; i++)
		if (!va->pages[i])
			return false;

	size_t count = va->size_bytes >> pages->shift;
	uint64_t mask = (UINT64_C(1) << pages->shift) - 1;
#define CONTINUES(i) ((i) < count - 1 && va->pages[i] == va->pages[(i) + 1])
	return !CONTINUES(first - 1) && !CONTINUES(last) &&
	       !(start & mask && CONTINUES(first)) &&
	       !(end & mask && CONTINUES(last - 1));
#undef CONTINUES
}
