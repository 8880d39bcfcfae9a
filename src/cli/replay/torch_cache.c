#include "cli/replay/torch_cache.h"

#include <stdlib.h>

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

static const struct torch_source *
source_of(const struct torch_cache *cache, uint16_t pool)
{
	return pool ? &cache->private_source : &cache->source;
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

/* Returns the new segment's one block, which is not listed; or NULL. */
static struct torch_block *
add_segment(struct torch_cache *cache, const struct request *request,
	    uint64_t size_bytes, bool is_last_try)
{
	const struct torch_source *source = source_of(cache, request->pool);
	uint64_t address;
	if (!source->add_segment(source->context, &address, size_bytes,
				 is_last_try))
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
	const struct torch_source *source = source_of(cache, segment->pool);
	torch_blocks_remove(&cache->free_blocks, segment->first);
	source->remove_segment(source->context, segment->first->address,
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
	size_t place =
		torch_blocks_find(&cache->free_blocks, group, wanted_bytes);
	struct torch_block *block =
		torch_blocks_at(&cache->free_blocks, place, group);

	if (block && is_wholly_free(block->segment)) {
		remove_segment(cache, block->segment);
		return true;
	}
	while (wanted_bytes > 0 &&
	       (block = torch_blocks_at(&cache->free_blocks, --place, group)) &&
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
	struct torch_block *block = torch_blocks_at(
		&cache->free_blocks,
		torch_blocks_find(&cache->free_blocks, group, size_bytes),
		group);
	uint64_t too_large_bytes = size_bytes < max_split_bytes(cache)
					   ? max_split_bytes(cache)
					   : size_bytes + UNSPLIT_EXCESS_BYTES;

	if (!block || block->size_bytes >= too_large_bytes)
		return NULL;
	torch_blocks_remove(&cache->free_blocks, block);
	return block;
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
		torch_blocks_add(&cache->free_blocks,
				 torch_block_split(block, request->size_bytes));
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

	torch_blocks_remove(&cache->free_blocks, block);
	if (address > block->address) {
		struct torch_block *gap = block;
		block = torch_block_split(gap, address - gap->address);
		torch_blocks_add(&cache->free_blocks, gap);
	}
	make_live(cache, block, request, true);
	return block;
}

static bool
has_pages(const struct torch_cache *cache, const struct torch_block *block)
{
	const struct torch_source *source =
		source_of(cache, block->segment->pool);
	return !source->add_tensor ||
	       source->add_tensor(block->address, block->size_bytes);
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
		torch_blocks_add(&cache->free_blocks, block);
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

void
torch_cache_free(struct torch_cache *cache, struct torch_block *block)
{
	if (!block)
		return;
	const struct torch_source *source =
		source_of(cache, block->segment->pool);
	if (source->remove_tensor)
		source->remove_tensor(block->address);
	block->is_live = false;
	if (block->after && !block->after->is_live) {
		torch_blocks_remove(&cache->free_blocks, block->after);
		torch_block_absorb_next(block);
	}
	if (block->before && !block->before->is_live) {
		block = block->before;
		torch_blocks_remove(&cache->free_blocks, block);
		torch_block_absorb_next(block);
	}
	torch_blocks_add(&cache->free_blocks, block);
}

void
torch_cache_destroy(struct torch_cache *cache)
{
	for (struct torch_segment *at = cache->segments, *next; at; at = next) {
		next = at->older;
		while (at->first->after)
			torch_block_absorb_next(at->first);
		free(at->first);
		free(at);
	}
	free(cache->free_blocks.blocks);
}
