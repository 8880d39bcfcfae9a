/*
 * The pool at random on the simulated GPU, against its checker and a model of
 * each block's bytes. Streams are held back, so early reuse shows as bad data.
 */
#include "unit.h"

#include <stdlib.h>

#include "base/units.h"
#include "pool/pool.h"
#include "simgpu/simgpu.h"

#define STREAMS 3
#define BLOCKS 150
#define STEPS 6000
#define CAP_BYTES (384 * MIB)

struct variant {
	enum arena_kind plain_arena;
	bool has_ordered;
	bool defers_frees;
	uint64_t floor_bytes;
	bool has_failures;
	uint64_t page_bytes; /* 0 for the default. */
	bool moves_pages;
};

struct model {
	struct pool_block block;
	CUstream stream;
	unsigned char value;
};

static CUcontext context;
static CUstream streams[STREAMS];
static struct budget budget;
static struct pool *pool;
static struct model models[BLOCKS];
static uint64_t seed;
static unsigned shard_hit_count;
static atomic_uint no_interruptions;

static struct stream_ref
stream_ref_on(CUstream stream)
{
	return (struct stream_ref){.context = context, .handle = stream};
}

static uint64_t
random_size(void)
{
	static const uint64_t limits[] = {4 * KIB, 256 * KIB, MIB, 8 * MIB,
					  40 * MIB};
	return 1 + random_below(&seed, limits[random_below(&seed, 5)]);
}

static void
scribble(const struct model *model, unsigned char value)
{
	uint64_t size_bytes = model->block.size_bytes;
	for (uint64_t i = 0; i <= 4; i++)
		assert_int_equal(
			cuMemsetD8Async(model->block.address +
						(size_bytes - 1) * i / 4,
					value, 1, model->stream),
			CUDA_SUCCESS);
}

static void
verify(const struct model *model)
{
	for (uint64_t i = 0; i <= 4; i++) {
		unsigned char value;
		cuMemcpyDtoHAsync(&value,
				  model->block.address +
					  (model->block.size_bytes - 1) * i / 4,
				  1, model->stream);
		assert_int_equal(cuStreamSynchronize(model->stream),
				 CUDA_SUCCESS);
		assert_int_equal(value, model->value);
	}
}

static bool
make_room(struct pool_request *request, struct pool_waits *waits)
{
	if (request->stream.handle && random_below(&seed, 2) &&
	    pool_add_wait(pool, &request->stream, request->size_bytes, waits)) {
		request->waits = waits;
		return true;
	}
	uint64_t wanted_bytes = 8 * MIB;
	for (enum pool_step step = 0; step <= POOL_WAIT_FOR_TRANSFERS; step++)
		if ((step != POOL_RELEASE_PAGES ||
		     request->arena != ARENA_VMM) &&
		    pool_reclaim_step(pool, step, &request->stream,
				      &wanted_bytes))
			return true;
	return false;
}

static void
allocate(const struct variant *variant, struct model *model)
{
	model->stream = streams[random_below(&seed, STREAMS)];
	bool is_ordered = variant->has_ordered && random_below(&seed, 3) > 0;
	struct pool_request request = {
		.stream = stream_ref_on(is_ordered ? model->stream : NULL),
		.size_bytes = random_size(),
		.arena = is_ordered ? ARENA_VMM : variant->plain_arena,
		.may_shard = true,
	};
	uint64_t address = is_ordered
				   ? pool_alloc_in_shard(pool, &request.stream,
							 request.size_bytes, 0)
				   : 0;
	if (address)
		assert_int_equal(pool_find(pool, address, &model->block),
				 CUDA_SUCCESS);
	shard_hit_count += address != 0;
	struct pool_waits waits = {0};
	while (!address &&
	       pool_alloc(pool, &request, &model->block) != CUDA_SUCCESS) {
		assert_sound(pool_check(pool));
		if (request.uses_headroom)
			return;
		request.uses_headroom = !make_room(&request, &waits);
	}

	assert_int_equal(model->block.address % 512, 0);
	struct pool_block found;
	assert_int_equal(
		pool_find(pool,
			  model->block.address +
				  random_below(&seed, request.size_bytes),
			  &found),
		CUDA_SUCCESS);
	assert_int_equal(found.serial, model->block.serial);
	model->value = (unsigned char)(1 + random_below(&seed, 255));
	scribble(model, model->value);
}

static void
release(struct model *model)
{
	if (random_below(&seed, 4) == 0)
		verify(model);
	/* If the block is reused too soon, this lands on its next owner. */
	scribble(model, 0);
	model->value = 0;

	struct stream_ref order = stream_ref_on(model->stream);
	struct pool_block freed;
	bool is_ordered = random_below(&seed, 4) > 0;
	/* Before a plain free of such a block, the job has to wait. */
	if (!is_ordered && model->block.is_ordered)
		cuStreamSynchronize(model->stream);
	if (is_ordered &&
	    pool_free_in_shard(pool, &order, model->block.address)) {
		model->block.address = 0;
		return;
	}
	if (pool_free(pool, model->block.address, is_ordered ? &order : NULL,
		      &freed) != CUDA_SUCCESS)
		return;
	assert_int_equal(freed.size_bytes, model->block.size_bytes);
	model->block.address = 0;
	if (freed.pending_bytes > 0) {
		cuStreamSynchronize(model->stream);
		budget_release(&budget, freed.pending_bytes);
	}
}

static void
trim_until(bool keeps_floor, const atomic_uint *interruptions)
{
	if (!keeps_floor)
		pool_wait_for_frees(pool);
	pool_trim(pool, &(struct pool_trim){.keeps_floor = keeps_floor,
					    .may_wait = true,
					    .interruptions = interruptions});
}

static void
trim(bool keeps_floor)
{
	trim_until(keeps_floor, &no_interruptions);
}

static const char *const fallible[] = {
	"cuMemCreate",    "cuMemMap",         "cuMemSetAccess",
	"cuMemUnmap",     "cuMemRelease",     "cuMemAlloc",
	"cuMemFree",      "cuEventCreate",    "cuEventRecord",
	"cuEventQuery",   "cuCtxRecordEvent", "cuEventSynchronize",
	"cuMemGetInfo",   "cuCtxSynchronize", "cuMemAddressReserve",
	"cuMemFreeAsync", "cuStreamCreate",   "cuStreamWaitEvent"};
#define FALLIBLE_COUNT (sizeof(fallible) / sizeof(*fallible))

/* A trim takes a stream's shard away, and it needs this to get another. */
static void
keep_busy(CUstream stream)
{
	struct pool_request request = {stream_ref_on(stream), KIB, ARENA_VMM,
				       .may_shard = true};
	struct pool_block block;
	for (int i = 0; i < 256 && pool_alloc(pool, &request, &block) == 0; i++)
		assert_int_equal(
			pool_free(pool, block.address, &request.stream, &block),
			CUDA_SUCCESS);
}

static void
disturb(const struct variant *variant)
{
	uint64_t choice = random_below(&seed, 100);
	CUstream stream = streams[random_below(&seed, STREAMS)];
	if (choice < 2)
		trim(true);
	else if (choice < 8)
		simgpu_set_pace(stream, choice < 6 ? SIMGPU_HELD : SIMGPU_LAZY);
	else if (choice > 96 && variant->has_ordered)
		keep_busy(stream);
	else if (choice < 20 && variant->has_failures)
		simgpu_fail_call(fallible[random_below(&seed, FALLIBLE_COUNT)],
				 1 + random_below(&seed, 5),
				 choice % 2 ? CUDA_ERROR_OUT_OF_MEMORY
					    : CUDA_ERROR_UNKNOWN);
}

static void
finish(const struct simgpu_objects *before)
{
	for (size_t i = 0; i < FALLIBLE_COUNT; i++)
		simgpu_fail_call(fallible[i], 0, CUDA_SUCCESS);
	assert_int_equal(cuCtxSynchronize(), CUDA_SUCCESS);
	for (int i = 0; i < BLOCKS; i++) {
		if (models[i].block.address) {
			verify(&models[i]);
			release(&models[i]);
		}
	}
	trim(false);
	assert_int_equal(budget.held_bytes, 0);
	assert_int_equal(budget.charged_bytes, 0);
	pool_destroy(pool);

	struct simgpu_objects after;
	simgpu_count_objects(&after);
	assert_memory_equal(before, &after, sizeof(after));
}

static void
random_use_keeps_data_and_invariants(void **state)
{
	const struct variant *variant = *state;
	struct simgpu_objects before;
	simgpu_count_objects(&before);
	budget_init(&budget, 24 * GIB, CAP_BYTES);
	pool = pool_create(0, &budget, variant->defers_frees);
	if (variant->has_ordered)
		assert_null(pool_open_vmm(
			pool, max_u64(variant->page_bytes, 2 * MIB)));
	if (variant->moves_pages)
		pool_forbid_views(pool);
	pool_set_floor(pool, variant->plain_arena, variant->floor_bytes);

	for (int step = 0; step < STEPS; step++) {
		struct model *model = &models[random_below(&seed, BLOCKS)];
		if (model->block.address)
			release(model);
		else
			allocate(variant, model);
		disturb(variant);

		assert_sound(pool_check(pool));
		assert_int_equal(simgpu_used_bytes(0), budget.held_bytes);
		assert_in_range(budget.held_bytes, 0, CAP_BYTES);
	}
	assert_true(shard_hit_count > 0 || !variant->has_ordered);
	shard_hit_count = 0;
	finish(&before);
}

static int
start_cuda(void **state)
{
	(void)state;
	const char *chosen = getenv("TEST_SEED");
	seed = chosen ? strtoull(chosen, NULL, 10) : 1;
	if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
	    cuCtxSetCurrent(context) || !driver_load())
		return -1;
	for (int i = 0; i < STREAMS; i++)
		if (cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING))
			return -1;
	return 0;
}

static void
open_vmm_pool(uint64_t cap_bytes)
{
	budget_init(&budget, 24 * GIB, cap_bytes);
	pool = pool_create(0, &budget, false);
	assert_null(pool_open_vmm(pool, 2 * MIB));
}

static void
close_pool(void)
{
	assert_sound(pool_check(pool));
	trim(false);
	assert_int_equal(simgpu_used_bytes(0), 0);
	pool_destroy(pool);
}

static void
a_large_floor_is_reserved_and_then_mapped(void **state)
{
	(void)state;
	open_vmm_pool(10 * GIB + 6 * MIB);
	pool_set_floor(pool, ARENA_VMM, budget.cap_bytes);
	uint64_t maps = simgpu_call_count("cuMemMap");

	struct pool_block blocks[40];
	for (int i = 0; i < 40; i++) {
		struct pool_request request = {
			.stream = stream_ref_on(NULL),
			.size_bytes = i % 4 ? random_size() : 700 * MIB,
			.arena = ARENA_VMM};
		assert_int_equal(pool_alloc(pool, &request, &blocks[i]),
				 CUDA_SUCCESS);
		assert_sound(pool_check(pool));
		assert_int_equal(simgpu_used_bytes(0), budget.cap_bytes);
		if (i == 0)
			assert_in_range(simgpu_call_count("cuMemMap") - maps,
					350, 700);
	}

	trim(true);
	assert_int_equal(simgpu_used_bytes(0), budget.cap_bytes);
	assert_true(simgpu_call_count("cuMemMap") - maps >= 5123);
	for (int i = 0; i < 40; i++)
		assert_int_equal(
			pool_free(pool, blocks[i].address, NULL, &blocks[i]),
			CUDA_SUCCESS);
	close_pool();
}

static uint64_t
take_on(CUstream stream, uint64_t size_bytes)
{
	struct pool_request request = {.stream = stream_ref_on(stream),
				       .size_bytes = size_bytes,
				       .arena = ARENA_VMM};
	struct pool_block block;
	assert_int_equal(pool_alloc(pool, &request, &block), CUDA_SUCCESS);
	return block.address;
}

static void
give_on(CUstream stream, uint64_t address)
{
	struct stream_ref order = stream_ref_on(stream);
	struct pool_block block;
	assert_int_equal(
		pool_free(pool, address, stream ? &order : NULL, &block),
		CUDA_SUCCESS);
}

static void
passes_that_are_cut_short_still_converge(void **state)
{
	(void)state;
	open_vmm_pool(GIB);
	pool_set_floor(pool, ARENA_VMM, GIB);
	uint64_t blocks[16];
	for (int i = 0; i < 16; i++)
		blocks[i] = take_on(NULL, 64 * MIB);
	for (int i = 0; i < 16; i += 2)
		give_on(NULL, blocks[i]);

	/* Each of these moves four pages, and 256 pages must move. */
	atomic_uint interruptions = 1;
	for (int i = 0; i < 80; i++)
		trim_until(true, &interruptions);
	struct pool_stats stats;
	pool_sample_stats(pool, false, &stats);
	assert_true(stats.now.fragmentation_percent < 5);

	for (int i = 1; i < 16; i += 2)
		give_on(NULL, blocks[i]);
	close_pool();
}

static void
a_stream_merges_its_frees_with_short_ready_ranges(void **state)
{
	(void)state;
	open_vmm_pool(64 * MIB);
	uint64_t first = take_on(streams[0], 8 * MIB);
	uint64_t gap = take_on(streams[0], MIB);
	uint64_t freed = take_on(streams[0], 7 * MIB);
	uint64_t last = take_on(streams[0], 8 * MIB);
	assert_int_equal(freed, gap + MIB);
	give_on(NULL, gap);
	give_on(streams[0], freed);

	assert_int_equal(take_on(streams[0], 4 * MIB), first + 8 * MIB);
	give_on(NULL, first + 8 * MIB);
	give_on(NULL, first);
	give_on(NULL, last);
	close_pool();
}

static void
a_held_stream_does_not_take_a_long_ready_range_with_it(void **state)
{
	(void)state;
	open_vmm_pool(64 * MIB);
	pool_set_floor(pool, ARENA_VMM, 64 * MIB);
	uint64_t small = take_on(streams[0], 4 * MIB);
	simgpu_set_pace(streams[0], SIMGPU_HELD);
	assert_int_equal(cuMemsetD8Async(small, 1, 1, streams[0]),
			 CUDA_SUCCESS);
	give_on(streams[0], small);

	uint64_t rest = take_on(streams[1], 60 * MIB);
	simgpu_set_pace(streams[0], SIMGPU_LAZY);
	give_on(NULL, rest);
	close_pool();
}

static void
collect_frees(void)
{
	struct stream_ref plain = stream_ref_on(NULL);
	pool_reclaim_step(pool, POOL_COLLECT_FREES, &plain, &(uint64_t){0});
}

/* The pool's lock is free here, as it is for another thread's poll. */
static CUresult
fail_after_a_poll(CUmemGenericAllocationHandle *handle, size_t size_bytes,
		  const CUmemAllocationProp *properties,
		  unsigned long long flags)
{
	(void)size_bytes;
	(void)properties;
	(void)flags;
	*handle = 0;
	collect_frees();
	return CUDA_ERROR_OUT_OF_MEMORY;
}

static void
a_failed_growth_leaves_pending_memory_behind_its_fence(void **state)
{
	(void)state;
	open_vmm_pool(64 * MIB);
	struct pool_request request = {
		{context, .handle = CU_STREAM_PER_THREAD, .thread_id = 1},
		.size_bytes = 8 * MIB,
		.arena = ARENA_VMM};
	struct pool_block block;
	assert_int_equal(pool_alloc(pool, &request, &block), CUDA_SUCCESS);
	uint64_t pending = block.address;
	simgpu_set_pace(CU_STREAM_PER_THREAD, SIMGPU_HELD);
	assert_int_equal(cuMemsetD8Async(pending, 1, 1, CU_STREAM_PER_THREAD),
			 CUDA_SUCCESS);
	assert_int_equal(pool_free(pool, pending, &request.stream, &block),
			 CUDA_SUCCESS);

	struct driver simulated = driver;
	driver.mem_create = fail_after_a_poll;
	request.size_bytes = 16 * MIB;
	assert_int_equal(pool_alloc(pool, &request, &block),
			 CUDA_ERROR_OUT_OF_MEMORY);
	driver = simulated;
	collect_frees();
	uint64_t other = take_on(streams[0], 8 * MIB);
	assert_true(other >= pending + 8 * MIB || other + 8 * MIB <= pending);

	simgpu_set_pace(CU_STREAM_PER_THREAD, SIMGPU_LAZY);
	give_on(NULL, other);
	close_pool();
}

/* The view is over parts 0 and 2. The other two are live. */
static void
open_pool_with_an_unused_view(uint64_t parts[4])
{
	open_vmm_pool(256 * MIB);
	for (int i = 0; i < 4; i++)
		parts[i] = take_on(NULL, 64 * MIB);
	give_on(NULL, parts[0]);
	give_on(NULL, parts[2]);
	give_on(NULL, take_on(NULL, 128 * MIB));
}

static CUresult
refuse_to_unmap(CUdeviceptr address, size_t size_bytes)
{
	(void)address;
	(void)size_bytes;
	return CUDA_ERROR_UNKNOWN;
}

static void
a_view_that_could_not_be_unmapped_serves_no_block(void **state)
{
	(void)state;
	uint64_t parts[4];
	open_pool_with_an_unused_view(parts);

	struct driver simulated = driver;
	driver.mem_unmap = refuse_to_unmap;
	trim(false);
	driver = simulated;
	uint64_t second = take_on(NULL, 128 * MIB);
	assert_sound(pool_check(pool));
	give_on(NULL, second);
	give_on(NULL, parts[1]);
	give_on(NULL, parts[3]);
	close_pool();
}

static struct driver simulated_driver;

/* The pool's lock is free here, as it is for another thread's release. */
static CUresult
unmap_after_a_release(CUdeviceptr address, size_t size_bytes)
{
	driver = simulated_driver;
	struct stream_ref plain = stream_ref_on(NULL);
	pool_reclaim_step(pool, POOL_RELEASE_PAGES, &plain, &(uint64_t){GIB});
	assert_int_equal(simgpu_used_bytes(0), budget.charged_bytes);
	return driver.mem_unmap(address, size_bytes);
}

static void
a_page_is_charged_until_it_has_left_its_views(void **state)
{
	(void)state;
	uint64_t parts[4];
	open_pool_with_an_unused_view(parts);

	/* The view is cut down for this block, while its last pages are free.
	 */
	simulated_driver = driver;
	driver.mem_unmap = unmap_after_a_release;
	uint64_t small = take_on(NULL, 2 * MIB);
	give_on(NULL, take_on(NULL, 100 * MIB));
	assert_ptr_equal(driver.mem_unmap, simulated_driver.mem_unmap);

	give_on(NULL, small);
	give_on(NULL, parts[1]);
	give_on(NULL, parts[3]);
	close_pool();
}

/* Asks the first stream's shard, and then the pool, as the routes do. */
static uint64_t
take_by_shard(uint64_t size_bytes, bool may_shard)
{
	struct pool_request request = {stream_ref_on(streams[0]), size_bytes,
				       ARENA_VMM, .may_shard = may_shard};
	struct pool_block block = {
		.address = pool_alloc_in_shard(pool, &request.stream,
					       size_bytes, 0)};
	shard_hit_count += block.address != 0;
	if (!block.address)
		assert_int_equal(pool_alloc(pool, &request, &block),
				 CUDA_SUCCESS);
	return block.address;
}

/* Leaves 256 MiB ready in one range, and a view that steadies the layout. */
static uint64_t
open_pool_with_a_steady_layout(void)
{
	uint64_t parts[4];
	open_pool_with_an_unused_view(parts);
	give_on(NULL, parts[1]);
	give_on(NULL, parts[3]);
	return parts[0];
}

/* Plays one stream's random pairs, whose frees finish at that interval. */
static void
play_with_lag(int interval, uint64_t offsets[STEPS])
{
	uint64_t base = open_pool_with_a_steady_layout();
	uint64_t own_seed = seed;
	uint64_t blocks[40] = {0};
	for (int step = 0; step < STEPS; step++) {
		uint64_t *address = &blocks[random_below(&own_seed, 40)];
		if (*address)
			give_on(streams[0], *address);
		if (step % interval == 0)
			collect_frees();
		/* Few sizes, so that many fits are equally good. */
		*address = take_by_shard(
			(1 + random_below(&own_seed, 6)) * 768 * KIB, true);
		assert_sound(pool_check(pool));
		offsets[step] = *address - base;
	}
	for (int i = 0; i < 40; i++)
		give_on(NULL, blocks[i]);
	close_pool();
}

static void
the_layout_does_not_follow_the_gpus_progress(void **state)
{
	(void)state;
	static uint64_t offsets[2][STEPS];
	play_with_lag(STEPS, offsets[0]);
	for (int interval = 1; interval < 100; interval *= 7) {
		play_with_lag(interval, offsets[1]);
		assert_memory_equal(offsets[0], offsets[1], sizeof(offsets[0]));
	}
}

static void
a_run_takes_in_only_the_streams_own_pending_frees(void **state)
{
	(void)state;
	uint64_t base = open_pool_with_a_steady_layout();
	uint64_t blocks[3];
	for (int i = 0; i < 3; i++)
		blocks[i] = take_on(NULL, (i % 2 ? 32 : 40) * MIB);
	give_on(NULL, blocks[0]);
	give_on(NULL, blocks[2]);
	simgpu_set_pace(streams[0], SIMGPU_HELD);
	assert_int_equal(cuMemsetD8Async(blocks[1], 1, 1, streams[0]),
			 CUDA_SUCCESS);
	give_on(streams[0], blocks[1]);

	/* Ready 40 MiB, pending 32 MiB, and ready 184 MiB. */
	uint64_t other = take_on(streams[1], 64 * MIB);
	assert_int_equal(other, blocks[2]);
	uint64_t own = take_on(streams[0], 64 * MIB);
	assert_int_equal(own, base);
	assert_sound(pool_check(pool));

	simgpu_set_pace(streams[0], SIMGPU_LAZY);
	give_on(NULL, other);
	give_on(NULL, own);
	close_pool();
}

/* Plays one stream's random pairs, and notes each block's place. */
static void
play_pairs(bool may_shard, uint64_t offsets[STEPS], struct pool_stats *stats)
{
	open_vmm_pool(GIB);
	pool_set_floor(pool, ARENA_VMM, GIB);
	uint64_t first_seed = seed;
	uint64_t blocks[BLOCKS] = {0};
	uint64_t base = take_on(NULL, MIB);
	struct stream_ref stream = stream_ref_on(streams[0]);
	for (int step = 0; step < STEPS; step++) {
		uint64_t *address = &blocks[random_below(&seed, BLOCKS)];
		if (*address && !pool_free_in_shard(pool, &stream, *address))
			give_on(streams[0], *address);
		*address = take_by_shard(random_size() / 4 + 1, may_shard);
		offsets[step] = *address - base;
	}
	pool_sample_stats(pool, false, stats);
	for (int i = 0; i < BLOCKS; i++)
		give_on(NULL, blocks[i]);
	give_on(NULL, base);
	close_pool();
	seed = first_seed;
}

static void
a_shard_places_and_counts_as_the_pool_does(void **state)
{
	(void)state;
	static uint64_t offsets[2][STEPS];
	static struct pool_stats stats[2];
	shard_hit_count = 0;
	play_pairs(false, offsets[0], &stats[0]);
	assert_int_equal(shard_hit_count, 0);
	play_pairs(true, offsets[1], &stats[1]);
	assert_in_range(shard_hit_count, STEPS / 2, STEPS);
	shard_hit_count = 0;

	assert_memory_equal(offsets[0], offsets[1], sizeof(offsets[0]));
	stats[1].counters.last_serial = stats[0].counters.last_serial;
	assert_memory_equal(&stats[0].counters, &stats[1].counters,
			    sizeof(stats[0].counters));
	assert_int_equal(stats[0].now.stranded_bytes,
			 stats[1].now.stranded_bytes);
	assert_int_equal(stats[0].at_peak_held.live_bytes,
			 stats[1].at_peak_held.live_bytes);
}

#define VARIANT(name, ...)                                                     \
	{                                                                      \
		name, random_use_keeps_data_and_invariants, NULL, NULL,        \
			&(struct variant){__VA_ARGS__},                        \
	}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_large_floor_is_reserved_and_then_mapped),
		cmocka_unit_test(passes_that_are_cut_short_still_converge),
		cmocka_unit_test(
			a_stream_merges_its_frees_with_short_ready_ranges),
		cmocka_unit_test(
			a_held_stream_does_not_take_a_long_ready_range_with_it),
		cmocka_unit_test(
			a_failed_growth_leaves_pending_memory_behind_its_fence),
		cmocka_unit_test(
			a_view_that_could_not_be_unmapped_serves_no_block),
		cmocka_unit_test(a_page_is_charged_until_it_has_left_its_views),
		cmocka_unit_test(a_shard_places_and_counts_as_the_pool_does),
		cmocka_unit_test(the_layout_does_not_follow_the_gpus_progress),
		cmocka_unit_test(
			a_run_takes_in_only_the_streams_own_pending_frees),
		VARIANT("driver", .plain_arena = ARENA_DRIVER),
		VARIANT("driver, deferred, with a floor", ARENA_DRIVER,
			.defers_frees = true, .floor_bytes = CAP_BYTES),
		VARIANT("vmm", ARENA_VMM, .has_ordered = true),
		VARIANT("vmm, deferred, with a floor", ARENA_VMM, true, true,
			.floor_bytes = CAP_BYTES),
		VARIANT("both arenas", ARENA_DRIVER, .has_ordered = true),
		VARIANT("both arenas, driver calls failing", ARENA_DRIVER, true,
			.has_failures = true),
		VARIANT("vmm with a floor, driver calls failing", ARENA_VMM,
			true, true, CAP_BYTES / 2, .has_failures = true),
		VARIANT("vmm without views, driver calls failing", ARENA_VMM,
			true, .has_failures = true, .moves_pages = true),
		VARIANT("vmm with large pages, driver calls failing", ARENA_VMM,
			true, true, CAP_BYTES / 2, true,
			.page_bytes = 16 * MIB),
	};
	return cmocka_run_group_tests(tests, start_cuda, NULL);
}
