/* Slow work on the card races the pool's frees, reuse and defragmentation. */
#include "cli/doctor/fixture.h"

struct race {
	void (*write_slowly)(CUstream stream, CUdeviceptr start,
			     size_t size_bytes, int value);
	CUstream slow;
	CUstream quick;
	unsigned reuse_count;
};

static CUdeviceptr
allocate(size_t size_bytes, CUstream order)
{
	CUdeviceptr block = 0;
	if (order)
		MUST(cuMemAllocAsync, &block, size_bytes, order);
	else
		MUST(cuMemAlloc, &block, size_bytes);
	return block;
}

static void
release(CUdeviceptr block, CUstream order)
{
	if (order)
		MUST(cuMemFreeAsync, block, order);
	else
		MUST(cuMemFree, block);
}

static void
defragment(void)
{
	if (POOL_FUNCTION(vrampool_defragment)(card.ordinal) != VRAMPOOL_OK)
		fail_check("the pool would not defragment");
}

/* A block is freed under a pending write, and another is filled at once. */
static void
run_round(struct race *race, size_t size_bytes, bool is_ordered,
	  bool defragments)
{
	CUdeviceptr live_block = allocate(size_bytes, NULL);
	fixture_fill(live_block, size_bytes, 3);
	CUdeviceptr first =
		allocate(size_bytes, is_ordered ? race->slow : NULL);
	race->write_slowly(race->slow, first, size_bytes, 1);
	release(first, is_ordered ? race->slow : NULL);
	if (defragments)
		defragment();

	CUdeviceptr second =
		allocate(size_bytes, is_ordered ? race->quick : NULL);
	MUST(cuMemsetD8Async, second, 2, size_bytes, race->quick);
	MUST(cuStreamSynchronize, race->quick);
	WAIT_FOR_CONTEXT();
	if (!fixture_holds(second, size_bytes, 2) ||
	    !fixture_holds(live_block, size_bytes, 3))
		fail_check("a write to a freed block of %s reached a live one",
			   units_bytes(size_bytes).text);
	race->reuse_count += second == first;
	release(second, NULL);
	release(live_block, NULL);
}

static enum verdict
run_race(struct race race)
{
	race.slow = fixture_stream();
	race.quick = fixture_stream();

	/* If the slow write did nothing, every round would pass. */
	CUdeviceptr proof = fixture_block(fixture_sizes[0]);
	fixture_fill(proof, fixture_sizes[0], 0);
	race.write_slowly(race.slow, proof, fixture_sizes[0], 1);
	bool is_slow = fixture_is_pending(race.slow);
	MUST(cuStreamSynchronize, race.slow);
	if (!fixture_holds(proof, fixture_sizes[0], 1))
		return conclude(VERDICT_FAILED, "the slow write wrote nothing");
	if (!is_slow)
		return conclude(
			VERDICT_SKIPPED,
			"work ends before its launch returns, so nothing races");

	unsigned round_count = 0;
	int kind_count = card.facts.features & FEATURE_POOLS ? 2 : 1;
	for (int is_ordered = 0; is_ordered < kind_count; is_ordered++)
		for (int i = 0; i < 2 * FIXTURE_SIZE_COUNT; i++, round_count++)
			run_round(&race, fixture_sizes[i / 2], is_ordered,
				  i % 2);
	return conclude(VERDICT_PASSED,
			"%u rounds, %u of them at a reused address",
			round_count, race.reuse_count);
}

enum verdict
race_fills(void)
{
	return run_race((struct race){.write_slowly = fixture_slow_fill});
}

enum verdict
race_kernels(void)
{
	return run_race((struct race){.write_slowly = fixture_slow_kernel});
}
