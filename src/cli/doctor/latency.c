/*
 * What each driver call costs: the median of a few calls, at two sizes. On the
 * simulator the clock is its cost model, which the results then repeat.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cli/doctor/fixture.h"

#define REPEATS 9
#define COST_PAGE_BYTES (2 * MIB)
#define MANY_PAGES 16
#define MANY_HANDLES 32
#define POOL_STEP_BYTES (32 * MIB)

struct samples {
	uint64_t ns[REPEATS];
	size_t count;
};

static uint64_t
now_ns(void)
{
	if (card.facts.is_simulated)
		return card.modelled_ns();
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#define TIME(samples, statement)                                               \
	do {                                                                   \
		uint64_t began_ns = now_ns();                                  \
		statement;                                                     \
		(samples).ns[(samples).count++] = now_ns() - began_ns;         \
	} while (0)

static int
compare(const void *first, const void *second)
{
	uint64_t a = *(const uint64_t *)first;
	uint64_t b = *(const uint64_t *)second;
	return (a > b) - (a < b);
}

static uint64_t
median_ns(struct samples *samples)
{
	qsort(samples->ns, samples->count, sizeof(*samples->ns), compare);
	return samples->ns[samples->count / 2];
}

static void
note(const char *name, bool is_cost, uint64_t first_ns, uint64_t further_ns)
{
	struct latency latency = {.is_cost = is_cost,
				  .first_page_ns = first_ns,
				  .further_page_ns = further_ns};
	snprintf(latency.name, sizeof(latency.name), "%s", name);
	note_latency(&latency);
}

/* Fits a line to two medians. `fixed_ns` is another entry's share of both. */
static void
note_line(const char *name, struct samples at[2], const uint64_t size_bytes[2],
	  uint64_t fixed_ns)
{
	uint64_t low_ns = median_ns(&at[0]);
	uint64_t further_ns =
		sub_saturating(median_ns(&at[1]), low_ns) /
		((size_bytes[1] - size_bytes[0]) / COST_PAGE_BYTES);
	uint64_t others_ns = further_ns * (size_bytes[0] / COST_PAGE_BYTES - 1);
	note(name, true, sub_saturating(low_ns, fixed_ns + others_ns),
	     further_ns);
}

static enum verdict
measured(void)
{
	return conclude(VERDICT_NOTED, "%s",
			card.facts.is_simulated ? "modelled, not measured"
						: "measured");
}

enum verdict
latency_plain(void)
{
	const uint64_t sizes[2] = {COST_PAGE_BYTES,
				   MANY_PAGES * COST_PAGE_BYTES};
	struct samples allocs[2] = {0};
	struct samples frees[2] = {0};
	struct samples small = {0};
	struct samples info = {0};
	CUdeviceptr block = 0;
	size_t free_bytes;
	size_t total_bytes;

	/* This keeps a shared page there for the small blocks. */
	fixture_block(512);
	for (int round = 0; round < REPEATS; round++) {
		for (int i = 0; i < 2; i++) {
			TIME(allocs[i], MUST(cuMemAlloc, &block, sizes[i]));
			TIME(frees[i], MUST(cuMemFree, block));
		}
		TIME(small, MUST(cuMemAlloc, &block, 512));
		MUST(cuMemFree, block);
		TIME(info, MUST(cuMemGetInfo, &free_bytes, &total_bytes));
	}
	note_line("alloc_pages", allocs, sizes, 0);
	note_line("free_pages", frees, sizes, 0);
	note("small_block", true, median_ns(&small), 0);
	note("get_info", true, median_ns(&info), 0);
	return measured();
}

static void
grant(CUdeviceptr start, size_t size_bytes)
{
	expect_result(fixture_set_access(start, size_bytes, card.ordinal),
		      CUDA_SUCCESS, "cuMemSetAccess");
}

enum verdict
latency_pages(void)
{
	static const char *const names[] = {"create", "map", "set_access",
					    "unmap", "release"};
	const uint64_t sizes[2] = {fixture_page_bytes(),
				   MANY_PAGES * fixture_page_bytes()};
	CUmemAllocationProp properties = card_page_properties();
	CUdeviceptr start = fixture_reserve(MANY_PAGES);
	CUmemGenericAllocationHandle page = 0;
	struct samples calls[5][2] = {0};
	for (int round = 0; round < 2 * REPEATS; round++) {
		int i = round % 2;
		TIME(calls[0][i],
		     MUST(cuMemCreate, &page, sizes[i], &properties, 0));
		TIME(calls[1][i], MUST(cuMemMap, start, sizes[i], 0, page, 0));
		TIME(calls[2][i], grant(start, sizes[i]));
		TIME(calls[3][i], MUST(cuMemUnmap, start, sizes[i]));
		TIME(calls[4][i], MUST(cuMemRelease, page));
	}
	for (int call = 0; call < 5; call++)
		note_line(names[call], calls[call], sizes, 0);
	return measured();
}

/* A flag that the card advertises and then refuses gives no result. */
static void
time_create(const char *name, CUmemAllocationProp properties)
{
	struct samples samples = {0};
	for (int round = 0; round < REPEATS; round++) {
		CUmemGenericAllocationHandle page;
		CUresult result;
		TIME(samples,
		     result = card.cuMemCreate(&page, fixture_page_bytes(),
					       &properties, 0));
		if (result != CUDA_SUCCESS)
			return;
		MUST(cuMemRelease, page);
	}
	note(name, false, median_ns(&samples), 0);
}

enum verdict
latency_page_variants(void)
{
	CUmemAllocationProp exportable = card_page_properties();
	CUmemAllocationProp remote = exportable;
	exportable.requestedHandleTypes =
		CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
	remote.allocFlags.gpuDirectRDMACapable = 1;
	if (card.facts.features & FEATURE_EXPORT)
		time_create("create_exportable", exportable);
	if (card.facts.features & FEATURE_RDMA)
		time_create("create_for_rdma", remote);

	uint64_t page_bytes = fixture_page_bytes();
	CUmemGenericAllocationHandle pages[MANY_HANDLES];
	for (int i = 0; i < MANY_HANDLES; i++)
		pages[i] = fixture_handle(1);
	time_create("create_beside_32_handles", card_page_properties());

	CUdeviceptr start = fixture_reserve(MANY_HANDLES);
	struct samples batch = {0};
	for (int round = 0; round < REPEATS; round++) {
		for (int i = 0; i < MANY_HANDLES; i++)
			MUST(cuMemMap, start + i * page_bytes, page_bytes, 0,
			     pages[i], 0);
		TIME(batch, grant(start, MANY_HANDLES * page_bytes));
		for (int i = 0; i < MANY_HANDLES; i++)
			MUST(cuMemUnmap, start + i * page_bytes, page_bytes);
	}
	note("set_access_in_a_batch_of_32", false,
	     median_ns(&batch) / MANY_HANDLES, 0);
	return measured();
}

enum verdict
latency_pools(void)
{
	const uint64_t sizes[2] = {POOL_STEP_BYTES, 2 * POOL_STEP_BYTES};
	CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
				     .location =
					     card_page_properties().location};
	CUstream stream = fixture_stream();
	CUmemoryPool pool = NULL;
	CUdeviceptr block = 0;
	MUST(cuMemPoolCreate, &pool, &properties);
	MUST(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
	     &(cuuint64_t){UINT64_MAX});

	struct samples grows[2] = {0};
	struct samples allocs = {0};
	struct samples frees = {0};
	for (int round = 0; round < REPEATS; round++) {
		for (int i = 0; i < 2; i++) {
			MUST(cuStreamSynchronize, stream);
			MUST(cuMemPoolTrimTo, pool, 0);
			TIME(grows[i], MUST(cuMemAllocFromPoolAsync, &block,
					    sizes[i], pool, stream));
			MUST(cuMemFreeAsync, block, stream);
		}
		TIME(allocs,
		     MUST(cuMemAllocFromPoolAsync, &block, MIB, pool, stream));
		TIME(frees, MUST(cuMemFreeAsync, block, stream));
	}
	MUST(cuStreamSynchronize, stream);
	MUST(cuMemPoolDestroy, pool);
	note("pool_alloc", true, median_ns(&allocs), 0);
	note("pool_free", true, median_ns(&frees), 0);
	note_line("pool_grow", grows, sizes, median_ns(&allocs));
	return measured();
}

enum verdict
latency_fences(void)
{
	CUstream stream = fixture_stream();
	CUevent event = fixture_event();
	struct samples records = {0};
	struct samples queries = {0};
	struct samples waits = {0};
	struct samples fences = {0};
	for (int round = 0; round < REPEATS; round++) {
		TIME(records, MUST(cuEventRecord, event, stream));
		if (card.facts.features & FEATURE_FENCE)
			TIME(fences, MUST(record_context, card.context, event));
		MUST(cuEventSynchronize, event);
		TIME(queries, MUST(cuEventQuery, event));
		TIME(waits, WAIT_FOR_CONTEXT());
	}
	note("event_record", false, median_ns(&records), 0);
	note("event_query", false, median_ns(&queries), 0);
	note("idle_context_wait", false, median_ns(&waits), 0);
	if (fences.count > 0)
		note("context_record", false, median_ns(&fences), 0);
	return measured();
}
