/* played_cache.h: gives the model of PyTorch's cache real memory, in a player.
 */
#pragma once

#include "cli/replay/torch_cache.h"
#include "cli/util/cudart.h"

/*
 * An empty cache, which allocates on the calling thread's device. With
 * `is_followed` the library is told of each tensor outside the private pools,
 * and pages their segments if its mode does.
 */
struct torch_cache played_cache(struct cudart *cuda,
				const struct trace_allocator *settings,
				bool is_followed);
