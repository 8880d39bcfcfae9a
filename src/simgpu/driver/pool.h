/* pool.h: the driver's own stream-ordered pools. */
#pragma once

#include "space.h"
#include "stream.h"

/* Frees a pool's block in a stream's order, or at once if that is NULL. */
void pool_free(struct block *block, struct stream *stream);

/* Follows each synchronisation: applies every pool's release threshold. */
void pools_release_excess(void);

CUmemoryPool pool_handle_of(const struct region *region);
