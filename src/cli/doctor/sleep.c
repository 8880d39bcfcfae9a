/* Sleep copies pages out, releases them, and later maps new ones there. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cli/doctor/copy_kernel.h"
#include "cli/doctor/fixture.h"
#include "cli/doctor/own_sleep.h"

#define FRESH_PAGE_COUNT 8
#define SLEEPER_BYTES (64 * MIB)

static void *
pinned_memory(size_t size_bytes)
{
	void *bytes = NULL;
	MUST(cuMemHostAlloc, &bytes, size_bytes, 0);
	return bytes;
}

static bool
is_uniform(const uint8_t *bytes, size_t size_bytes)
{
	return memcmp(bytes, bytes + 1, size_bytes - 1) == 0;
}

/* That a write faults is not tried, since a fault is logged against the card.
 */
enum verdict
sleep_read_only_pages(void)
{
	size_t size_bytes = fixture_page_bytes();
	CUdeviceptr page = fixture_pages(1);
	fixture_fill(page, size_bytes, 1);
	CUmemAccessDesc access = {card_page_properties().location,
				  CU_MEM_ACCESS_FLAGS_PROT_READ};
	unsigned long long flags = 0;
	MUST(cuMemSetAccess, page, size_bytes, &access, 1);
	MUST(cuMemGetAccess, &flags, &access.location, page);
	if (flags != CU_MEM_ACCESS_FLAGS_PROT_READ)
		return conclude(VERDICT_FAILED,
				"a page that was made read-only is not");

	uint8_t *bytes = pinned_memory(size_bytes);
	CUstream stream = fixture_stream();
	MUST(cuMemcpyDtoHAsync, bytes, page, size_bytes, stream);
	MUST(cuStreamSynchronize, stream);
	bool is_right = bytes[0] == 1 && is_uniform(bytes, size_bytes);
	MUST(cuMemFreeHost, bytes);
	expect_result(fixture_set_access(page, size_bytes, card.ordinal),
		      CUDA_SUCCESS, "cuMemSetAccess");
	fixture_fill(page, size_bytes, 2);
	if (!is_right)
		return conclude(VERDICT_FAILED,
				"a copy from a read-only page has wrong bytes");
	return fixture_holds(page, size_bytes, 2)
		       ? VERDICT_PASSED
		       : conclude(VERDICT_FAILED,
				  "the page cannot be written again");
}

/* A page that has been written and released may come back. */
enum verdict
sleep_fresh_pages(void)
{
	size_t page_bytes = fixture_page_bytes();
	size_t size_bytes = FRESH_PAGE_COUNT * page_bytes;
	CUdeviceptr used = fixture_pages(FRESH_PAGE_COUNT);
	for (size_t at = 0; at < size_bytes; at += page_bytes)
		fixture_fill(used + at, page_bytes / 2, 1);
	fixture_clear();

	uint8_t *bytes = cli_zeroed(size_bytes, 1);
	MUST(cuMemcpyDtoH, bytes, fixture_pages(FRESH_PAGE_COUNT), size_bytes);
	int count = 0;
	for (size_t at = 0; at < size_bytes; at += page_bytes)
		count += is_uniform(bytes + at, page_bytes);
	free(bytes);
	return conclude(VERDICT_NOTED,
			"%d of %d are, and would take no host memory", count,
			FRESH_PAGE_COUNT);
}

static uint8_t *
varied_bytes(size_t size_bytes)
{
	uint8_t *bytes = cli_zeroed(size_bytes, 1);
	for (uint64_t at = 0; at < size_bytes; at += sizeof(at))
		memcpy(bytes + at, &(uint64_t){~at}, sizeof(at));
	return bytes;
}

static CUdeviceptr
block_holding(const uint8_t *bytes, size_t size_bytes)
{
	CUdeviceptr block = fixture_block(size_bytes);
	MUST(cuMemcpyHtoDAsync, block, bytes, size_bytes, NULL);
	WAIT_FOR_CONTEXT();
	return block;
}

static bool
holds(CUdeviceptr block, const uint8_t *bytes, size_t size_bytes)
{
	uint8_t *found = cli_zeroed(size_bytes, 1);
	MUST(cuMemcpyDtoH, found, block, size_bytes);
	bool is_same = memcmp(found, bytes, size_bytes) == 0;
	free(found);
	return is_same;
}

/* A refusal, or a host that is short of memory, says nothing of the card. */
static enum verdict
fall_asleep(uint64_t *duration_ms)
{
	uint64_t sleep_count = fixture_pool_stats().sleeps;
	char *reason = own_sleep(duration_ms);
	if (!reason)
		return VERDICT_PASSED;
	bool is_cards_fault = fixture_pool_stats().sleeps > sleep_count &&
			      strstr(reason, "device");
	enum verdict verdict =
		conclude(is_cards_fault ? VERDICT_FAILED : VERDICT_SKIPPED,
			 "memory stayed on the card, because %s", reason);
	free(reason);
	return verdict;
}

/* It copies the first half by a kernel, and the second by a copy. */
static CUgraphExec
graph_that_copies(CUstream stream, CUdeviceptr to, CUdeviceptr from,
		  size_t size_bytes)
{
	size_t half_bytes = size_bytes / 2;
	CUgraph graph = NULL;
	CUgraphExec replay = NULL;
	copy_kernel_load(false);
	MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	copy_kernel_launch(false, stream, to, from, half_bytes, 0);
	MUST(cuMemcpyDtoDAsync, to + half_bytes, from + half_bytes, half_bytes,
	     stream);
	MUST(cuStreamEndCapture, stream, &graph);
	MUST(cuGraphInstantiateWithFlags, &replay, graph, 0);
	MUST(cuGraphDestroy, graph);
	return replay;
}

/* The graph has run before the second sleep, but not before the first. */
enum verdict
sleep_round_trip(void)
{
	size_t size_bytes = 2 * fixture_page_bytes();
	uint8_t *bytes = varied_bytes(size_bytes);
	CUdeviceptr from = block_holding(bytes, size_bytes);
	CUdeviceptr to = fixture_block(size_bytes);
	CUstream stream = fixture_stream();
	CUgraphExec replay = graph_that_copies(stream, to, from, size_bytes);
	enum verdict verdict = VERDICT_PASSED;
	for (int round = 0; round < 2 && verdict == VERDICT_PASSED; round++) {
		fixture_fill(to, size_bytes, 0);
		verdict = fall_asleep(&(uint64_t){0});
		MUST(cuGraphLaunch, replay, stream);
		MUST(cuStreamSynchronize, stream);
		if (!holds(from, bytes, size_bytes))
			verdict = conclude(VERDICT_FAILED,
					   "a block woke with other bytes");
		else if (!holds(to, bytes, size_bytes))
			verdict = conclude(VERDICT_FAILED,
					   "the graph missed the new pages");
	}
	MUST(cuGraphExecDestroy, replay);
	free(bytes);
	return verdict;
}

static struct units_text
seconds_per_gib(uint64_t duration_us)
{
	return units_decimal((double)duration_us / 1e6 * GIB / SLEEPER_BYTES,
			     2);
}

/* A first sleep also makes a trial copy, so the second one is timed. */
enum verdict
sleep_speeds(void)
{
	uint8_t *bytes = varied_bytes(SLEEPER_BYTES);
	CUdeviceptr block = block_holding(bytes, SLEEPER_BYTES);
	uint64_t began_us = clock_now_us();
	MUST(cuMemcpyDtoH, bytes, block, SLEEPER_BYTES);
	uint64_t copy_us = clock_now_us() - began_us;
	free(bytes);

	uint64_t sleep_ms = 0;
	uint64_t wake_us = 0;
	for (int round = 0; round < 2; round++) {
		enum verdict verdict = fall_asleep(&sleep_ms);
		if (verdict != VERDICT_PASSED)
			return verdict;
		began_us = clock_now_us();
		MUST(cuMemcpyDtoH, &(uint8_t){0}, block, 1);
		wake_us = clock_now_us() - began_us;
	}
	return conclude(
		VERDICT_NOTED,
		"%s s/GiB to sleep, %s to wake, and %s for a plain copy into host memory that is in use%s",
		seconds_per_gib(1000 * sleep_ms).text,
		seconds_per_gib(wake_us).text, seconds_per_gib(copy_us).text,
		card.facts.is_simulated ? ", on the simulator" : "");
}
