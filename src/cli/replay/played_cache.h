/* played_cache.h: gives the model of PyTorch's cache real memory, in a player.
 */
#pragma once

#include "cli/replay/torch_cache.h"
#include "cli/util/cudart.h"

/* The same for all devices, since each call is for the current one. */
struct played_source {
	const struct cudart *cuda;
	const struct replay_calls *calls;
};

/*
 * With `is_followed` the library is told of each tensor, and pages the segments
 * if its mode does. `played` must outlast the source.
 */
struct torch_source played_cache_source(struct played_source *played,
					const struct cudart *cuda,
					bool is_followed);
