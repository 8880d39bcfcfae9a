/*
 * Patterns are written and read back by copies queued on the trace's streams,
 * and compared a batch at a time. So a block is freed while its last read is
 * still queued, and a pool that reuses or unmaps it too early is caught.
 */
#include "cli/replay/player.h"

#include <inttypes.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/replay/figures.h"
#include "cli/replay/pattern.h"
#include "cli/replay/played_cache.h"
#include "cli/util/cli.h"
#include "cli/util/cudart.h"

#define ALIGNMENT_BYTES 512
#define BATCH_COPIES 16384

struct block {
	const struct trace_event *start;
	uint8_t *address; /* On the device. NULL unless the block is live. */
	struct torch_block *cached;
};

struct stream {
	bool ready;
	cudaStream_t handle;
	cudaEvent_t free_event; /* Orders a free on another stream after us. */
};

/* A queued copy between a spot and the staging slot of the same index. */
struct copy {
	const struct block *block;
	struct pattern_spot spot;
	enum cudaMemcpyKind direction;
};

struct player {
	struct cudart cuda;
	const struct trace *trace;
	const struct play_settings *settings;
	struct torch_cache caches[TRACE_MAX_DEVICES];
	struct play_result *result;
	uint64_t line; /* Being played, or 0. */
	int device;    /* Current, or -1. */
	bool device_used[TRACE_MAX_DEVICES];
	struct block *blocks;
	struct stream *streams;
	void *live_blocks; /* A tsearch tree, by address. */
	/* Pinned, since a copy to pageable memory would wait for its stream. */
	uint8_t (*staging)[PATTERN_SPOT_BYTES];
	size_t copy_count;
	struct copy copies[BATCH_COPIES];
};

__attribute__((format(printf, 4, 5))) static bool
stop(struct player *player, enum play_outcome outcome, uint64_t line,
     const char *format, ...)
{
	struct play_result *result = player->result;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result->message, sizeof(result->message), format, arguments);
	va_end(arguments);
	result->outcome = outcome;
	result->line = line;
	return false;
}

static bool
succeeded(struct player *player, const char *function, cudaError_t error)
{
	if (error == cudaSuccess)
		return true;
	/* We touch only live blocks, so a fault means that one went missing. */
	return stop(player,
		    error == cudaErrorIllegalAddress ? PLAY_CORRUPTED
						     : PLAY_CUDA_ERROR,
		    player->line, "%s failed with %s", function,
		    player->cuda.cudaGetErrorName(error));
}

#define CALL(player, function, ...)                                            \
	succeeded(player, #function, (player)->cuda.function(__VA_ARGS__))

static bool
use_device(struct player *player, int device)
{
	if (device == player->device)
		return true;
	player->device = device;
	player->device_used[device] = true;
	return CALL(player, cudaSetDevice, device);
}

/* Makes the event's device current, and creates its stream on first use. */
static bool
use_stream(struct player *player, const struct trace_event *event)
{
	struct stream *stream = &player->streams[event->stream];

	if (!use_device(player, event->device))
		return false;
	if (stream->ready)
		return true;
	stream->ready = true;
	return (event->on_default_stream ||
		CALL(player, cudaStreamCreateWithFlags, &stream->handle,
		     cudaStreamNonBlocking)) &&
	       CALL(player, cudaEventCreateWithFlags, &stream->free_event,
		    cudaEventDisableTiming);
}

static bool
compare_copy(struct player *player, size_t index)
{
	const struct copy *copy = &player->copies[index];
	const struct trace_event *start = copy->block->start;
	uint8_t expected[PATTERN_SPOT_BYTES];

	if (copy->direction != cudaMemcpyDeviceToHost)
		return true;
	pattern_fill(expected, start->block, copy->spot);
	if (memcmp(expected, player->staging[index], copy->spot.size_bytes) ==
	    0)
		return true;
	return stop(player, PLAY_CORRUPTED, start->line,
		    "the data of id %" PRIu64
		    " changed while it was live, near offset %" PRIu64
		    " of %" PRIu64 " bytes",
		    start->id, copy->spot.offset, start->size_bytes);
}

/* Waits for the queued copies, and checks what they read. */
static bool
finish_batch(struct player *player)
{
	int current = player->device;

	for (int device = 0; device < TRACE_MAX_DEVICES; device++) {
		if (player->device_used[device] &&
		    !(use_device(player, device) &&
		      succeeded(player, "cudaDeviceSynchronize",
				player->cuda.cudaDeviceSynchronize())))
			return false;
	}
	for (size_t i = 0; i < player->copy_count; i++) {
		if (!compare_copy(player, i))
			return false;
	}
	player->copy_count = 0;
	return use_device(player, current);
}

/* Queues the writing or the reading of each of a block's spots. */
static bool
queue_copies(struct player *player, const struct block *block,
	     enum cudaMemcpyKind direction, cudaStream_t stream)
{
	struct pattern_spot spots[PATTERN_MAX_SPOTS];
	size_t count = pattern_spots((uintptr_t)block->address,
				     block->start->size_bytes, spots);
	bool writing = direction == cudaMemcpyHostToDevice;

	if (player->copy_count + count > BATCH_COPIES && !finish_batch(player))
		return false;
	for (size_t i = 0; i < count; i++) {
		uint8_t *host = player->staging[player->copy_count];
		uint8_t *device = block->address + spots[i].offset;

		player->copies[player->copy_count++] =
			(struct copy){block, spots[i], direction};
		if (writing)
			pattern_fill(host, block->start->block, spots[i]);
		else
			memset(host, 0, PATTERN_SPOT_BYTES);
		if (!CALL(player, cudaMemcpyAsync, writing ? device : host,
			  writing ? host : device, spots[i].size_bytes,
			  direction, stream))
			return false;
	}
	return true;
}

/* Blocks that overlap compare as equal, so an insertion finds the clash. */
static int
compare_blocks(const void *left, const void *right)
{
	const struct block *a = left;
	const struct block *b = right;

	if ((uintptr_t)a->address + a->start->size_bytes <=
	    (uintptr_t)b->address)
		return -1;
	return (uintptr_t)b->address + b->start->size_bytes <=
	       (uintptr_t)a->address;
}

static bool
check_placement(struct player *player, const struct block *block)
{
	if (!block->address || (uintptr_t)block->address % ALIGNMENT_BYTES)
		return stop(
			player, PLAY_CORRUPTED, player->line,
			"id %" PRIu64
			" got the address %p, which is null or not aligned to %d bytes",
			block->start->id, (void *)block->address,
			ALIGNMENT_BYTES);

	const struct block **found =
		tsearch(block, &player->live_blocks, compare_blocks);
	if (!found)
		return stop(player, PLAY_CRASHED, player->line,
			    "out of host memory");
	if (*found != block)
		return stop(player, PLAY_CORRUPTED, player->line,
			    "id %" PRIu64 " overlaps id %" PRIu64
			    ", which is live from line %" PRIu64,
			    block->start->id, (*found)->start->id,
			    (*found)->start->line);
	return true;
}

/*
 * Lets a block's new owner run ahead of the other streams, without waiting. If
 * the block was taken from one of those too early, that stream's queued read
 * now finds the new pattern.
 */
static bool
run_ahead(struct player *player, cudaStream_t stream)
{
	if (player->trace->totals.streams == 1)
		return true;
	cudaError_t error = player->cuda.cudaStreamQuery(stream);
	return error == cudaErrorNotReady ||
	       succeeded(player, "cudaStreamQuery", error);
}

static bool
is_cached(const struct player *player, const struct trace_event *event)
{
	enum play_tensors tensors = player->settings->tensors;
	return event->tensor.is_tensor &&
	       (tensors == PLAY_TENSORS_CACHED ||
		(tensors == PLAY_TENSORS_TAKEN_OVER && event->tensor.pool));
}

static bool
is_async(const struct player *player, const struct trace_event *event)
{
	return player->settings->calls == PLAY_ASYNC &&
	       (event->tensor.is_tensor ||
		player->settings->tensors == PLAY_TENSORS_AS_BLOCKS);
}

/* Returns CUDA's answer. `function` gets the name of what was called. */
static cudaError_t
allocate(struct player *player, struct block *block, const char **function)
{
	const struct trace_event *event = block->start;
	void **address = (void **)&block->address;

	if (is_cached(player, event)) {
		*function = "PyTorch's allocator";
		if (!torch_cache_alloc(&player->caches[event->device], event,
				       &block->cached))
			return cudaErrorMemoryAllocation;
		if (block->cached)
			*address = (void *)(uintptr_t)block->cached->address;
		return cudaSuccess;
	}
	*function = is_async(player, event) ? "cudaMallocAsync" : "cudaMalloc";
	/* An empty block has no address, and never reaches a pool. */
	if (event->size_bytes == 0)
		return cudaSuccess;
	return is_async(player, event)
		       ? player->cuda.cudaMallocAsync(
				 address, event->size_bytes,
				 player->streams[event->stream].handle)
		       : player->cuda.cudaMalloc(address, event->size_bytes);
}

static bool
play_alloc(struct player *player, const struct trace_event *event)
{
	cudaStream_t stream = player->streams[event->stream].handle;
	struct block made = {.start = event};
	const char *function;
	cudaError_t error = allocate(player, &made, &function);

	if (error == cudaErrorMemoryAllocation)
		return stop(player, PLAY_OUT_OF_MEMORY, event->line,
			    "out of memory: %s refused %" PRIu64
			    " bytes on device %d",
			    function, event->size_bytes, event->device);
	if (!succeeded(player, function, error))
		return false;

	struct block *block = &player->blocks[event->block];
	*block = made;
	if (event->size_bytes == 0)
		return true;
	return check_placement(player, block) &&
	       queue_copies(player, block, cudaMemcpyHostToDevice, stream) &&
	       run_ahead(player, stream);
}

static bool
play_free(struct player *player, const struct trace_event *event)
{
	struct block *block = &player->blocks[event->block];
	const struct stream *owner = &player->streams[block->start->stream];
	const struct stream *stream = &player->streams[event->stream];

	if (!block->address)
		return true;
	/* A trace has no dependencies, but the job must have had this one. */
	if (stream != owner &&
	    !(CALL(player, cudaEventRecord, owner->free_event, owner->handle) &&
	      CALL(player, cudaStreamWaitEvent, stream->handle,
		   owner->free_event, 0)))
		return false;
	if (!queue_copies(player, block, cudaMemcpyDeviceToHost,
			  stream->handle))
		return false;

	void *address = block->address;
	tdelete(block, &player->live_blocks, compare_blocks);
	block->address = NULL;
	if (block->cached) {
		torch_cache_free(&player->caches[event->device], block->cached);
		return true;
	}
	if (is_async(player, event))
		return CALL(player, cudaFreeAsync, address, stream->handle);
	return CALL(player, cudaFree, address);
}

static bool
play_events(struct player *player)
{
	for (uint32_t i = 0; i < player->trace->totals.events; i++) {
		const struct trace_event *event = &player->trace->events[i];

		player->line = event->line;
		if (!use_stream(player, event))
			return false;
		torch_cache_empty(&player->caches[event->device],
				  event->emptying);
		if (!(event->op == TRACE_ALLOC ? play_alloc(player, event)
					       : play_free(player, event)))
			return false;
		player->result->events_played++;
	}
	return true;
}

static bool
check_live_blocks(struct player *player)
{
	player->line = 0;
	for (uint32_t i = 0; i < player->trace->totals.blocks; i++) {
		const struct block *block = &player->blocks[i];
		if (block->address &&
		    !(use_stream(player, block->start) &&
		      queue_copies(
			      player, block, cudaMemcpyDeviceToHost,
			      player->streams[block->start->stream].handle)))
			return false;
	}
	return finish_batch(player);
}

static bool
start_cuda(struct player *player, const char *cudart_path)
{
	const struct trace *trace = player->trace;
	char reason[256];

	if (!cudart_open(&player->cuda, *cudart_path ? cudart_path : NULL,
			 reason, sizeof(reason)))
		return stop(player, PLAY_UNAVAILABLE, 0,
			    "%s. Without a GPU, add --simulate SIZE", reason);
	if (trace->totals.devices > (uint32_t)player->cuda.device_count)
		return stop(player, PLAY_UNAVAILABLE, 0,
			    "the trace uses device %" PRIu32
			    ", so it needs %" PRIu32 " cards, and CUDA has %d",
			    trace->totals.devices - 1, trace->totals.devices,
			    player->cuda.device_count);
	return use_device(player, trace->events[0].device) &&
	       CALL(player, cudaHostAlloc, (void **)&player->staging,
		    BATCH_COPIES * sizeof(*player->staging),
		    cudaHostAllocPortable);
}

static void
keep_block(void *block)
{
	(void)block;
}

void
player_play(const struct trace *trace, const struct play_settings *settings,
	    struct play_result *result)
{
	struct player *player = cli_zeroed(1, sizeof(*player));
	player->trace = trace;
	player->settings = settings;
	player->result = result;
	player->device = -1;
	player->blocks = cli_zeroed(trace->totals.blocks, sizeof(struct block));
	player->streams =
		cli_zeroed(trace->totals.streams, sizeof(struct stream));

	for (uint32_t i = 0; i < trace->totals.devices; i++)
		player->caches[i] =
			played_cache(&player->cuda, &trace->totals.allocator,
				     settings->tensors == PLAY_TENSORS_CACHED);

	if (start_cuda(player, settings->cudart_path)) {
		result->simulated = figures_are_simulated();

		bool played = play_events(player);
		/* A refusal sets off the pool's most drastic moves, so check.
		 */
		if ((played || result->outcome == PLAY_OUT_OF_MEMORY) &&
		    check_live_blocks(player) && played)
			result->outcome = PLAY_COMPLETED;
		figures_collect(result, trace->totals.devices);
	}
	for (uint32_t i = 0; i < trace->totals.devices; i++)
		torch_cache_destroy(&player->caches[i]);
	tdestroy(player->live_blocks, keep_block);
	free(player->streams);
	free(player->blocks);
	free(player);
}
