/*
 * The simulator's rules, put to the driver with no pool in between. A rule that
 * the pool relies on fails if it is broken. One that is only the harsher
 * reading of a doubt is reported as lenient.
 */
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/fixture.h"

#define SMALL_BYTES 4096

static enum verdict
relied_on(bool holds, const char *otherwise)
{
	return holds ? VERDICT_PASSED
		     : conclude(VERDICT_FAILED, "%s", otherwise);
}

static enum verdict
assumed(bool holds, const char *otherwise)
{
	return holds ? VERDICT_PASSED
		     : conclude(VERDICT_LENIENT, "%s", otherwise);
}

enum verdict
rule_alignment(void)
{
	uint64_t bits = 0;
	for (size_t size_bytes = 1; size_bytes < 4 * MIB; size_bytes *= 3)
		bits |= fixture_block(size_bytes);
	return assumed(bits % 512 == 0,
		       "some are aligned less; the pool's never are");
}

enum verdict
rule_bad_calls(void)
{
	CUdeviceptr block = 0;
	EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAlloc, &block, 0);
	EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc, &block,
	       2 * card.facts.total_bytes);
	MUST(cuMemAlloc, &block, 4 * MIB);
	EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree, block + 512);
	MUST(cuMemFree, block);
	EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree, block);
	return VERDICT_PASSED;
}

/* The work is on another block, so a free that does not wait does no harm. */
enum verdict
rule_free_waits(void)
{
	CUstream stream = fixture_stream();
	CUdeviceptr block = 0;
	MUST(cuMemAlloc, &block, 4 * MIB);
	fixture_slow_fill(stream, fixture_block(SMALL_BYTES), SMALL_BYTES, 1);
	MUST(cuMemFree, block);
	return relied_on(!fixture_is_pending(stream),
			 "cuMemFree returned with work still queued");
}

static enum verdict
fence_covers(CUevent event, CUstream stream, CUdeviceptr block)
{
	if (card.cuEventQuery(event) == CUDA_SUCCESS &&
	    fixture_is_pending(stream))
		return conclude(VERDICT_FAILED,
				"it passed before the work did");
	MUST(cuEventSynchronize, event);
	return relied_on(fixture_holds(block, SMALL_BYTES, 2),
			 "a wait for it ended before the work did");
}

enum verdict
rule_events(void)
{
	CUstream stream = fixture_stream();
	CUevent event = fixture_event();
	CUdeviceptr block = fixture_block(SMALL_BYTES);
	fixture_fill(block, SMALL_BYTES, 1);
	fixture_slow_fill(stream, block, SMALL_BYTES, 2);
	MUST(cuEventRecord, event, stream);
	return fence_covers(event, stream, block);
}

enum verdict
rule_context_fence(void)
{
	CUstream stream = fixture_stream();
	CUevent event = fixture_event();
	CUdeviceptr block = fixture_block(SMALL_BYTES);
	fixture_fill(block, SMALL_BYTES, 1);
	fixture_slow_fill(stream, block, SMALL_BYTES, 2);
	MUST(record_context, card.context, event);
	return fence_covers(event, stream, block);
}

enum verdict
rule_pageable_source(void)
{
	static unsigned char source[SMALL_BYTES];
	CUstream stream = fixture_stream();
	CUdeviceptr block = fixture_block(SMALL_BYTES);
	fixture_slow_fill(stream, block, SMALL_BYTES, 1);
	memset(source, 2, sizeof(source));
	MUST(cuMemcpyHtoDAsync, block, source, sizeof(source), stream);
	memset(source, 3, sizeof(source));
	MUST(cuStreamSynchronize, stream);
	return relied_on(fixture_holds(block, SMALL_BYTES, 2),
			 "the copy saw a later change to its source");
}

enum verdict
rule_ranges(void)
{
	for (int i = 0; i < FIXTURE_SIZE_COUNT; i++) {
		CUdeviceptr block = fixture_block(fixture_sizes[i]);
		CUdeviceptr start = 0;
		size_t size_bytes = 0;
		MUST(cuMemGetAddressRange, &start, &size_bytes,
		     block + fixture_sizes[i] - 1);
		if (start != block || size_bytes < fixture_sizes[i])
			return conclude(
				VERDICT_FAILED,
				"a block of %zu bytes is not within its range",
				fixture_sizes[i]);
		if (size_bytes != fixture_sizes[i])
			return conclude(
				VERDICT_LENIENT,
				"a block of %zu bytes has a range of %zu",
				fixture_sizes[i], size_bytes);
	}
	return VERDICT_PASSED;
}

static void
map_usable(CUdeviceptr start, CUmemGenericAllocationHandle page)
{
	MUST(cuMemMap, start, fixture_page_bytes(), 0, page, 0);
	expect_result(
		fixture_set_access(start, fixture_page_bytes(), card.ordinal),
		CUDA_SUCCESS, "cuMemSetAccess");
}

enum verdict
rule_pages_move(void)
{
	uint64_t page_bytes = fixture_page_bytes();
	CUmemGenericAllocationHandle page = fixture_handle(1);
	CUdeviceptr start = fixture_reserve(2);
	map_usable(start, page);
	fixture_fill(start, page_bytes, 4);
	MUST(cuMemUnmap, start, page_bytes);
	map_usable(start + page_bytes, page);
	return relied_on(fixture_holds(start + page_bytes, page_bytes, 4),
			 "the data changed");
}

enum verdict
rule_mapping_keeps_memory(void)
{
	uint64_t page_bytes = fixture_page_bytes();
	CUmemAllocationProp properties = card_page_properties();
	CUmemGenericAllocationHandle page = 0;
	CUdeviceptr start = fixture_reserve(1);
	MUST(cuMemCreate, &page, page_bytes, &properties, 0);
	map_usable(start, page);
	fixture_fill(start, page_bytes, 5);
	MUST(cuMemRelease, page);
	fixture_fill(fixture_pages(1), page_bytes, 6);
	return relied_on(fixture_holds(start, page_bytes, 5),
			 "the data changed once the handle was released");
}

enum verdict
rule_mapping_starts_closed(void)
{
	CUmemLocation location = card_page_properties().location;
	CUdeviceptr start = fixture_pages(1);
	unsigned long long flags = 0;
	MUST(cuMemUnmap, start, fixture_page_bytes());
	MUST(cuMemMap, start, fixture_page_bytes(), 0, fixture_handle(1), 0);
	CUresult result = card.cuMemGetAccess(&flags, &location, start);
	return assumed(result != CUDA_SUCCESS ||
			       flags == CU_MEM_ACCESS_FLAGS_PROT_NONE,
		       "a new mapping has access already");
}

enum verdict
rule_whole_unmapping(void)
{
	CUdeviceptr start = fixture_reserve(2);
	MUST(cuMemMap, start, 2 * fixture_page_bytes(), 0, fixture_handle(2),
	     0);
	return assumed(card.cuMemUnmap(start, fixture_page_bytes()) !=
			       CUDA_SUCCESS,
		       "half of a mapping was unmapped");
}

enum verdict
rule_pages_are_not_native(void)
{
	CUdeviceptr start = fixture_pages(1);
	CUipcMemHandle handle;
	MUST(cuPointerSetAttribute, &(int){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
	     fixture_block(SMALL_BYTES));
	if (card.cuIpcGetMemHandle(&handle, start) == CUDA_SUCCESS)
		return conclude(VERDICT_LENIENT, "they have an IPC handle");
	return assumed(card.cuPointerSetAttribute(
			       &(int){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
			       start) != CUDA_SUCCESS,
		       "SYNC_MEMOPS can be set on them");
}

enum verdict
rule_peers(void)
{
	CUdeviceptr block = fixture_block(SMALL_BYTES);
	CUdeviceptr pages = fixture_pages(1);
	fixture_use_other_card();
	MUST(cuCtxEnablePeerAccess, card.context, 0);
	expect_result(fixture_set_access(pages, fixture_page_bytes(),
					 card.other_ordinal),
		      CUDA_SUCCESS, "cuMemSetAccess");

	CUstream stream = fixture_stream();
	const CUdeviceptr targets[] = {block, pages};
	for (int i = 0; i < 2; i++) {
		(card.facts.is_simulated ? fixture_slow_fill
					 : fixture_slow_kernel)(
			stream, targets[i], SMALL_BYTES, 7);
		MUST(cuStreamSynchronize, stream);
		if (!fixture_holds(targets[i], SMALL_BYTES, 7))
			return conclude(VERDICT_FAILED,
					"a peer's write was lost");
	}
	return VERDICT_PASSED;
}

enum verdict
rule_pool_trims(void)
{
	CUstream stream = fixture_stream();
	CUmemoryPool pool = NULL;
	CUdeviceptr block = 0;
	cuuint64_t busy_bytes = 0;
	cuuint64_t idle_bytes = 0;
	MUST(cuDeviceGetDefaultMemPool, &pool, card.ordinal);
	MUST(cuMemAllocAsync, &block, 4 * MIB, stream);
	MUST(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
	     &busy_bytes);
	MUST(cuMemFreeAsync, block, stream);
	MUST(cuStreamSynchronize, stream);
	MUST(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
	     &idle_bytes);
	if (busy_bytes < 4 * MIB)
		return conclude(VERDICT_FAILED,
				"its reserved bytes leave a live block out");
	return conclude(idle_bytes == 0 ? VERDICT_PASSED : VERDICT_LENIENT,
			"it grew by %s and kept %s",
			units_bytes(busy_bytes).text,
			units_bytes(idle_bytes).text);
}

static CUstream
begin_capture(CUstreamCaptureMode mode)
{
	CUstream stream = fixture_stream();
	MUST(cuStreamBeginCapture, stream, mode);
	return stream;
}

static bool
capture_survives(CUstream stream)
{
	CUgraph graph = NULL;
	if (card.cuStreamEndCapture(stream, &graph) != CUDA_SUCCESS)
		return false;
	MUST(cuGraphDestroy, graph);
	return true;
}

enum verdict
rule_strict_capture(void)
{
	CUstream stream = begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL);
	CUdeviceptr block;
	CUresult result = card.cuMemAlloc(&block, 4 * MIB);
	capture_survives(stream);
	if (result == CUDA_SUCCESS)
		MUST(cuMemFree, block);
	return assumed(result != CUDA_SUCCESS, "cuMemAlloc succeeded");
}

enum verdict
rule_relaxed_capture(void)
{
	CUstream stream = begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL);
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	MUST(cuThreadExchangeStreamCaptureMode, &mode);
	fixture_block(4 * MIB);
	if (card.facts.features & FEATURE_VMM)
		fixture_pages(1);
	MUST(cuThreadExchangeStreamCaptureMode, &mode);
	return relied_on(capture_survives(stream),
			 "allocating in relaxed mode ruined the capture");
}

enum verdict
rule_wait_ruins_capture(void)
{
	CUstream stream = begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
	card.cuCtxSynchronize();
	return assumed(!capture_survives(stream), "the capture survived");
}

enum verdict
rule_event_wait_spares_capture(void)
{
	CUstream stream = fixture_stream();
	CUevent event = fixture_event();
	fixture_slow_fill(stream, fixture_block(MIB), MIB, 1);
	MUST(cuEventRecord, event, stream);
	MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	MUST(cuThreadExchangeStreamCaptureMode, &mode);
	CUresult result = card.cuEventSynchronize(event);
	MUST(cuThreadExchangeStreamCaptureMode, &mode);
	return relied_on(capture_survives(stream) && result == CUDA_SUCCESS,
			 "an event from before a capture cannot be awaited");
}

/* This is how the pool gives a segment back. */
enum verdict
rule_ordered_free_of_block(void)
{
	CUstream busy = fixture_stream();
	CUstream idle = fixture_stream();
	CUdeviceptr block = 0;
	size_t before_bytes = 0;
	size_t after_bytes = 0;
	size_t total_bytes;
	MUST(cuMemAlloc, &block, 64 * MIB);
	fixture_slow_fill(busy, fixture_block(MIB), MIB, 1);
	MUST(cuMemGetInfo, &before_bytes, &total_bytes);
	MUST(cuMemFreeAsync, block, idle);
	MUST(cuStreamSynchronize, idle);
	MUST(cuMemGetInfo, &after_bytes, &total_bytes);
	if (after_bytes < before_bytes + 32 * MIB)
		return conclude(VERDICT_FAILED,
				"the card's free memory did not rise");
	return fixture_is_pending(busy)
		       ? VERDICT_PASSED
		       : conclude(VERDICT_NOTED,
				  "it waited for another stream");
}

static uint64_t
graph_reserve_bytes(void)
{
	cuuint64_t size_bytes = 0;
	MUST(cuDeviceGetGraphMemAttribute, card.ordinal,
	     CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &size_bytes);
	return size_bytes;
}

enum verdict
rule_graph_reserve(void)
{
	CUstream stream = begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL);
	CUdeviceptr block = 0;
	CUgraph graph = NULL;
	CUgraphExec executable = NULL;
	MUST(cuMemAllocAsync, &block, 4 * MIB, stream);
	MUST(cuMemsetD8Async, block, 1, 4 * MIB, stream);
	MUST(cuMemFreeAsync, block, stream);
	MUST(cuStreamEndCapture, stream, &graph);
	MUST(cuGraphInstantiateWithFlags, &executable, graph, 0);
	MUST(cuGraphLaunch, executable, stream);
	MUST(cuStreamSynchronize, stream);
	uint64_t launched_bytes = graph_reserve_bytes();
	MUST(cuGraphExecDestroy, executable);
	MUST(cuGraphDestroy, graph);
	MUST(cuDeviceGraphMemTrim, card.ordinal);
	return relied_on(launched_bytes >= 4 * MIB &&
				 graph_reserve_bytes() == 0,
			 "it did not grow at a launch and shrink at a trim");
}

enum verdict
rule_reset(void)
{
	CUdeviceptr block = fixture_block(4 * MIB);
	CUdeviceptr pages = fixture_pages(1);
	fixture_fill(pages, SMALL_BYTES, 8);
	MUST(cuDevicePrimaryCtxReset, card.ordinal);
	MUST(cuDevicePrimaryCtxRetain, &card.context, card.ordinal);
	MUST(cuCtxSetCurrent, card.context);

	CUdeviceptr start;
	size_t size_bytes;
	if (card.cuMemGetAddressRange(&start, &size_bytes, block) ==
		    CUDA_SUCCESS &&
	    start == block && size_bytes == 4 * MIB)
		return conclude(VERDICT_FAILED, "a block outlived the reset");
	return relied_on(fixture_holds(pages, SMALL_BYTES, 8),
			 "the reset changed mapped pages");
}
