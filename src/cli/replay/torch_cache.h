/*
 * torch_cache.h: a model of PyTorch's native caching allocator on one device.
 *
 * It decides which segments to ask for, where each tensor goes, and when free
 * segments are given back. Its memory comes from a source, so the same rules
 * run on a card that is only counted and on the library's real pool.
 */
#pragma once

#include "cli/replay/torch_blocks.h"
#include "cli/trace/trace.h"

/* The last two may be NULL. Their meanings are in base/replay_calls.h. */
struct torch_source {
	void *context;
	bool (*add_segment)(void *context, uint64_t *address,
			    uint64_t size_bytes, bool is_last_try);
	void (*remove_segment)(void *context, uint64_t address,
			       uint64_t size_bytes);
	bool (*add_tensor)(uint64_t address, uint64_t size_bytes);
	void (*remove_tensor)(uint64_t address);
};

/* Start from all zeroes, with the first three set. */
struct torch_cache {
	struct torch_source source;
	/* For private pools, since a graph keeps the pages that it may use. */
	struct torch_source private_source;
	const struct trace_allocator *settings;
	struct torch_blocks free_blocks;
	struct torch_segment *segments; /* Owned, the newest first. */
	uint64_t segment_count;         /* Of all that there have been. */
	uint32_t unused_stream_count;
};

/* Gives back the segments that are wholly free, as an event asks. */
void torch_cache_empty(struct torch_cache *cache, enum trace_emptying emptying);

/*
 * Serves an allocation. False is PyTorch's out-of-memory error. An empty tensor
 * gets a NULL block.
 */
bool torch_cache_alloc(struct torch_cache *cache,
		       const struct trace_event *event,
		       struct torch_block **block);
void torch_cache_free(struct torch_cache *cache, struct torch_block *block);

/* Frees the host's memory, and leaves the source's alone. */
void torch_cache_destroy(struct torch_cache *cache);
