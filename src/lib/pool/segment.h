/* segment.h: the driver arena, whose regions are each one cuMemAlloc. */
#pragma once

#include "pool/types.h"

/* A cached segment that fits, or NULL. */
struct block *segment_take_locked(struct pool *pool, uint64_t size_bytes);
void segment_note_request_locked(struct pool *pool, uint64_t size_bytes);

/* Notes a free, and says whether to cache the segment. */
bool segment_note_free_locked(struct pool *pool, const struct block *block);
void segment_cache_locked(struct pool *pool, struct region *region);

CUresult segment_new_region_may_unlock(struct pool *pool,
				       const struct pool_request *request,
				       enum region_kind kind,
				       uint64_t size_bytes,
				       struct region **region);

/* Adds one segment, of that size at most. */
bool segment_add_floor_may_unlock(struct pool *pool, uint64_t size_bytes);

/* Frees a live block by the job's own call. With a stream it stays charged. */
CUresult segment_free_to_driver_may_unlock(struct pool *pool,
					   struct block *block,
					   const struct stream_ref *stream);

/* The ready region that would be released next, or NULL. */
struct region *segment_next_spare_locked(struct pool *pool, bool takes_floor);

/* The first gives back one region, and returns its size. */
uint64_t segment_release_may_unlock(struct pool *pool, bool takes_floor);
void segment_bound_cache_may_unlock(struct pool *pool);

/* Forgets all ready memory, which has died with the pool's context. */
void segment_forget_locked(struct pool *pool);
