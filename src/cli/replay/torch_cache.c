#include "cli/replay/torch_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "cli/util/cli.h"

#define BLOCK_UNIT_BYTES UINT64_C(512)
#define SEGMENT_UNIT_BYTES (2 * MIB)
/* Tensors up to this size have segments of one unit to themselves. */
#define SMALL_TENSOR_BYTES MIB
/* Those under this size get a segment that others can share. */
#define SHARED_TENSOR_BYTES (10 * MIB)
#define SHARED_SEGMENT_BYTES (20 * MIB)
/* How much a block that may not be split can exceed its request. */
#define UNSPLIT_EXCESS_BYTES (20 * MIB)
/* PyTorch refuses this much without asking for it. */
#define IMPOSSIBLE_BYTES (UINT64_C(1) << 60)

/* As in the library's routes/pytorch.c. */
#define FLUSH_LIMIT 3

struct torch_segment {
	struct torch_segment *older;
	struct torch_segment *newer;
	struct torch_block *first;
	uint64_t group;
	uint64_t serial;
	uint64_t size_bytes;
	uint16_t pool;
};

/* A segment's blocks are listed in the order of their addresses. */
struct torch_block {
	struct torch_segment *segment;
	struct torch_block *before;
	struct torch_block *after;
	uint64_t address;
	uint64_t size_bytes;
	bool is_live;
};

/* A tensor can only have a block of its own pool, stream and class of size. */
struct request {
	uint64_t size_bytes;
	uint64_t stream;
	uint16_t pool;
	bool is_small;
};

static uint64_t
group_of(const struct request *request)
{
	return (uint64_t)request->pool << 34 | request->stream << 1 |
	       request->is_small;
}

static uint64_t
max_split_bytes(const struct torch_cache *cache)
{
	uint64_t limit = cache->settings->max_split_bytes;
	return limit ? limit : UINT64_MAX;
}

static uint64_t
rounded_bytes(const struct torch_cache *cache, uint64_t size_bytes)
{
	int power = 63 - __builtin_clzll(size_bytes);
	uint64_t divisions = cache->settings->divisions[min_u64(
		sub_saturating((uint64_t)power, 20), 15)];
	uint64_t unit = BLOCK_UNIT_BYTES;

	if (divisions > 1 && size_bytes > BLOCK_UNIT_BYTES * divisions)
		unit = UINT64_C(1)
		       << (power - (63 - __builtin_clzll(divisions)));
	return round_up(size_bytes, unit);
}

static uint64_t
segment_bytes(uint64_t size_bytes)
{
	return size_bytes > SMALL_TENSOR_BYTES &&
			       size_bytes < SHARED_TENSOR_BYTES
		       ? SHARED_SEGMENT_BYTES
		       : round_up(size_bytes, SEGMENT_UNIT_BYTES);
}

/* Of equal blocks, that in the oldest segment is first, and then the lowest. */
static bool
is_before(const struct torch_block *a, const struct torch_block *b)
{
	if (a->segment->group != b->segment->group)
		return a->segment->group < b->segment->group;
	if (a->size_bytes != b->size_bytes)
		return a->size_bytes < b->size_bytes;
	if (a->segment->serial != b->segment->serial)
		return a->segment->serial < b->segment->serial;
	return a->address < b->address;
}

/* The place of the first free block that is not before `block`. */
static size_t
place_of(const struct torch_cache *cache, const struct torch_block *block)
{
	size_t low = 0, high = cache->free_count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (is_before(cache->free_blocks[middle], block))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t
place_of_size(const struct torch_cache *cache, uint64_t group,
	      uint64_t size_bytes)
{
	struct torch_segment segment = {.group = group};
	return place_of(cache, &(struct torch_block){.segment = &segment,
						     .size_bytes = size_bytes});
}

/* NULL if that place holds no block of the group. */
static struct torch_block *
block_at(const struct torch_cache *cache, size_t place, uint64_t group)
{
	return place < cache->free_count &&
			       cache->free_blocks[place]->segment->group ==
				       group
		       ? cache->free_blocks[place]
		       : NULL;
}

static void
list_free(struct torch_cache *cache, struct torch_block *block)
{
	if (cache->free_count == cache->free_capacity) {
		cache->free_capacity = cache->free_capacity * 2 + 64;
		cache->free_blocks =
			cli_resize(cache->free_blocks, cache->free_capacity,
				   sizeof(void *));
	}
	size_t place = place_of(cache, block);
	struct torch_block **slot = &cache->free_blocks[place];
	memmove(slot + 1, slot, (cache->free_count++ - place) * sizeof(void *));
	*slot = block;
}

static void
unlist_free(struct torch_cache *cache, const struct torch_block *block)
{
	size_t place = place_of(cache, block);
	struct torch_block **slot = &cache->free_blocks[place];
	memmove(slot, slot + 1, (--cache->free_count - place) * sizeof(void *));
}

/* Returns the new segment's one block, which is not listed; or NULL. */
static struct torch_block *
add_segment(struct torch_cache *cache, const struct request *request,
	    uint64_t size_bytes, bool is_last_try)
{
	uint64_t address;
	if (!cache->source.add_segment(cache->source.context, &address,
				       size_bytes, is_last_try))
		return NULL;

	struct torch_segment *segment = cli_zeroed(1, sizeof(*segment));
	*segment = (struct torch_segment){
		.older = cache->segments,
		.first = cli_zeroed(1, sizeof(struct torch_block)),
		.group = group_of(request),
		.serial = ++cache->segment_count,
		.size_bytes = size_bytes,
		.pool = request->pool,
	};
	*segment->first = (struct torch_block){segment, .address = address,
					       .size_bytes = size_bytes};
	if (cache->segments)
		cache->segments->newer = segment;
	cache->segments = segment;
	return segment->first;
}

static bool
is_wholly_free(const struct torch_segment *segment)
{
	return !segment->first->is_live && !segment->first->after;
}

static void
remove_segment(struct torch_cache *cache, struct torch_segment *segment)
{
	unlist_free(cache, segment->first);
	cache->source.remove_segment(cache->source.context,
				     segment->first->address,
				     segment->size_bytes);
	*(segment->newer ? &segment->newer->older : &cache->segments) =
		segment->older;
	if (segment->older)
		segment->older->newer = segment->newer;
	free(segment->first);
	free(segment);
}

void
torch_cache_empty(struct torch_cache *cache, enum trace_emptying emptying)
{
	if (emptying == TRACE_NOT_EMPTIED)
		return;
	bool *is_used = emptying == TRACE_POOLS_EMPTIED
				? cli_zeroed(TRACE_MAX_POOL + 1, sizeof(bool))
				: NULL;
	for (const struct torch_segment *at = cache->segments; at && is_used;
	     at = at->older)
		is_used[at->pool] |= !is_wholly_free(at);

	for (struct torch_segment *at = cache->segments, *next; at; at = next) {
		next = at->older;
		if (is_wholly_free(at) &&
		    (at->pool == 0 || (is_used && !is_used[at->pool])))
			remove_segment(cache, at);
	}
	free(is_used);
}

/*
 * With a limit on splitting, PyTorch first gives back just enough of the blocks
 * over that limit. Returns whether they were enough.
 */
static bool
remove_unsplit_segments(struct torch_cache *cache,
			const struct request *request)
{
	uint64_t group = group_of(request);
	uint64_t wanted_bytes =
		max_u64(request->size_bytes, max_split_bytes(cache));
	size_t place = place_of_size(cache, group, wanted_bytes);
	struct torch_block *block = block_at(cache, place, group);

	if (block && is_wholly_free(block->segment)) {
		remove_segment(cache, block->segment);
		return true;
	}
	while (wanted_bytes > 0 && (block = block_at(cache, --place, group)) &&
	       block->size_bytes >= max_split_bytes(cache)) {
		if (!is_wholly_free(block->segment))
			continue;
		wanted_bytes = sub_saturating(wanted_bytes, block->size_bytes);
		remove_segment(cache, block->segment);
	}
	return wanted_bytes == 0;
}

static struct torch_block *
grow(struct torch_cache *cache, const struct request *request,
     uint64_t size_bytes)
{
	struct torch_block *block =
		add_segment(cache, request, size_bytes, false);
	if (!block && cache->settings->max_split_bytes && !request->pool &&
	    remove_unsplit_segments(cache, request))
		block = add_segment(cache, request, size_bytes, true);
	if (block)
		return block;
	torch_cache_empty(cache, TRACE_EMPTIED);
	return add_segment(cache, request, size_bytes, true);
}

static struct torch_block *
take_best_fit(struct torch_cache *cache, const struct request *request)
{
	uint64_t group = group_of(request);
	uint64_t size_bytes = request->size_bytes;
	struct torch_block *block =
		block_at(cache, place_of_size(cache, group, size_bytes), group);
	uint64_t too_large_bytes = size_bytes < max_split_bytes(cache)
					   ? max_split_bytes(cache)
					   : size_bytes + UNSPLIT_EXCESS_BYTES;

	if (!block || block->size_bytes >= too_large_bytes)
		return NULL;
	unlist_free(cache, block);
	return block;
}

/* Cuts an unlisted block short, and returns the rest, which is unlisted too. */
static struct torch_block *
split(struct torch_block *block, uint64_t size_bytes)
{
	struct torch_block *rest = cli_zeroed(1, sizeof(*rest));
	*rest = (struct torch_block){block->segment, block, block->after,
				     block->address + size_bytes,
				     .size_bytes =
					     block->size_bytes - size_bytes};
	if (block->after)
		block->after->before = rest;
	block->after = rest;
	block->size_bytes = size_bytes;
	return rest;
}

static void
make_live(struct torch_cache *cache, struct torch_block *block,
	  const struct request *request, bool always_splits)
{
	uint64_t rest_bytes = block->size_bytes - request->size_bytes;
	if (request->is_small || always_splits
		    ? rest_bytes >= BLOCK_UNIT_BYTES
		    : rest_bytes > SMALL_TENSOR_BYTES &&
			      request->size_bytes < max_split_bytes(cache))
		list_free(cache, split(block, request->size_bytes));
	block->is_live = true;
}

static struct torch_block *
take_block(struct torch_cache *cache, const struct request *request)
{
	struct torch_block *block = take_best_fit(cache, request);
	if (!block)
		block = grow(cache, request,
			     segment_bytes(request->size_bytes));
	if (block)
		make_live(cache, block, request, false);
	return block;
}

/* At the place that a snapshot gives. NULL if that place is not free. */
static struct torch_block *
take_placed_block(struct torch_cache *cache, const struct request *request,
		  const struct trace_tensor *tensor)
{
	struct torch_block *block =
		cache->segments ? cache->segments->first : NULL;
	if (!block || block->segment->group != group_of(request))
		return NULL;
	uint64_t address = block->address +
			   (uint64_t)tensor->offset * TRACE_PLACE_UNIT_BYTES;
	while (block->after)
		block = block->after;
	if (block->is_live || address < block->address ||
	    address + request->size_bytes > block->address + block->size_bytes)
		return NULL;

	unlist_free(cache, block);
	if (address > block->address) {
		struct torch_block *gap = block;
		block = split(gap, address - gap->address);
		list_free(cache, gap);
	}
	make_live(cache, block, request, true);
	return block;
}

static bool
has_pages(const struct torch_cache *cache, const struct torch_block *block)
{
	return !cache->source.add_tensor ||
	       cache->source.add_tensor(cache->source.context, block->address,
					block->size_bytes);
}

/*
 * The library refuses a tensor that lacks pages by asking for its size again on
 * a stream that has no segment. PyTorch then flushes, or raises its error.
 */
static bool
flush_or_refuse(struct torch_cache *cache, struct request request)
{
	request.stream = (UINT64_C(1) << 32) + cache->unused_stream_count++;
	struct torch_block *block = take_block(cache, &request);
	if (!block)
		return false;
	has_pages(cache, block);
	torch_cache_free(cache, block);
	return true;
}

static bool
add_earlier_segment(struct torch_cache *cache, struct request request,
		    const struct trace_tensor *tensor)
{
	uint64_t size_bytes = round_up((uint64_t)tensor->segment_size *
					       TRACE_PLACE_UNIT_BYTES,
				       SEGMENT_UNIT_BYTES);
	request.is_small = size_bytes == SEGMENT_UNIT_BYTES;
	struct torch_block *block = grow(cache, &request, size_bytes);
	if (block)
		list_free(cache, block);
	return block;
}

bool
torch_cache_alloc(struct torch_cache *cache, const struct trace_event *event,
		  struct torch_block **block)
{
	const struct trace_tensor *tensor = &event->tensor;
	struct request request = {.stream = event->stream,
				  .pool = tensor->pool};

	*block = NULL;
	if (event->size_bytes >= IMPOSSIBLE_BYTES ||
	    (tensor->segment_size &&
	     !add_earlier_segment(cache, request, tensor)))
		return false;
	if (event->size_bytes == 0)
		return true;
	request.size_bytes = rounded_bytes(cache, event->size_bytes);
	request.is_small = request.size_bytes <= SMALL_TENSOR_BYTES;

	for (int flush_count = 0;; flush_count++) {
		struct torch_block *taken =
			tensor->is_placed
				? take_placed_block(cache, &request, tensor)
				: NULL;
		if (!taken)
			taken = take_block(cache, &request);
		if (!taken || has_pages(cache, taken)) {
			*block = taken;
			return taken;
		}
		torch_cache_free(cache, taken);
		if (flush_count == FLUSH_LIMIT ||
		    !flush_or_refuse(cache, request))
			return false;
	}
}

/* Neither block is listed. */
static void
absorb_next(struct torch_block *block)
{
	struct torch_block *next = block->after;
	block->size_bytes += next->size_bytes;
	block->after = next->after;
	if (next->after)
		next->after->before = block;
	free(next);
}

void
torch_cache_free(struct torch_cache *cache, struct torch_block *block)
{
	if (!block)
		return;
	if (cache->source.remove_tensor)
		cache->source.remove_tensor(cache->source.context,
					    block->address);
	block->is_live = false;
	if (block->after && !block->after->is_live) {
		unlist_free(cache, block->after);
		absorb_next(block);
	}
	if (block->before && !block->before->is_live) {
		block = block->before;
		unlist_free(cache, block);
		absorb_next(block);
	}
	list_free(cache, block);
}

uint64_t
torch_block_address(const struct torch_block *block)
{
	return block->address;
}

void
torch_cache_destroy(struct torch_cache *cache)
{
	for (struct torch_segment *at = cache->segments, *next; at; at = next) {
		next = at->older;
		while (at->first->after)
			absorb_next(at->first);
		free(at->first);
		free(at);
	}
	free(cache->free_blocks);
}
