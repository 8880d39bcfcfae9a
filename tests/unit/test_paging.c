/*
 * Paged segments on the simulated GPU. The test plays the framework: it cuts
 * each segment into tensors, and reports them as the routes do.
 */
#include "unit.h"

#include <stdlib.h>

#include "base/units.h"
#include "common/config.h"
#include "common/delay.h"
#include "driver/capture.h"
#include "pool/pool.h"
#include "simgpu/simgpu.h"

#define CAP_BYTES (256 * MIB)
#define SEGMENTS 8
#define TENSORS 60
#define STEPS 8000

struct variant {
	uint64_t page_bytes;
	uint64_t floor_bytes;
	bool defers_frees;
	bool has_failures;
};

struct tensor {
	uint64_t address;
	uint64_t size_bytes;
	unsigned char value;
};

static CUcontext context;
static CUstream stream;
static struct budget budget;
static struct pool *pool;
static uint64_t seed;
static atomic_uint no_interruptions;

static void
open_pool(const struct variant *variant)
{
	budget_init(&budget, 24 * GIB, CAP_BYTES);
	pool = pool_create(0, &budget, variant->defers_frees);
	assert_null(pool_open_vmm(pool, variant->page_bytes));
	pool_set_floor(pool, ARENA_VMM, variant->floor_bytes);
}

static void
close_pool(void)
{
	assert_sound(pool_check(pool));
	pool_wait_for_frees(pool);
	pool_reclaim_step(pool, POOL_WAIT_FOR_TENSORS,
			  &(struct stream_ref){.context = context},
			  &(uint64_t){0});
	pool_trim(pool,
		  &(struct pool_trim){.may_wait = true,
				      .interruptions = &no_interruptions});
	assert_int_equal(simgpu_used_bytes(0), 0);
	assert_int_equal(budget.charged_bytes, 0);
	pool_destroy(pool);
}

/* Returns whether a request that was refused is to be tried again. */
static bool
make_room(struct pool_request *request)
{
	static const enum pool_step steps[] = {POOL_COLLECT_FREES,
					       POOL_WAIT_FOR_STREAMS,
					       POOL_WAIT_FOR_TENSORS};
	assert_sound(pool_check(pool));
	if (request->uses_headroom)
		return false;
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		if (pool_reclaim_step(pool, steps[i], &request->stream,
				      &(uint64_t){0}))
			return true;
	request->uses_headroom = true;
	return true;
}

/* Returns 0 if it is refused. */
static uint64_t
add_segment(uint64_t size_bytes)
{
	struct pool_request request = {{.context = context},
				       size_bytes,
				       ARENA_VMM,
				       {.cache = CACHE_PAGED},
				       .may_evict = true};
	struct pool_block block;
	while (pool_alloc(pool, &request, &block) != CUDA_SUCCESS)
		if (!make_room(&request))
			return 0;
	pool_add_segment(pool, block.address, size_bytes);
	return block.address;
}

static CUresult
free_segment(uint64_t address)
{
	return pool_free(pool, address, NULL, &(struct pool_block){0});
}

static void
remove_tensor(uint64_t address)
{
	pool_remove_tensor(pool, &(struct pool_tensor){.address = address});
}

static bool
add_tensor(uint64_t address, uint64_t size_bytes)
{
	struct pool_tensor tensor = {address, .size_bytes = size_bytes};
	if (pool_add_tensor(pool, &tensor))
		return true;
	struct pool_request request = {.arena = ARENA_VMM};
	while (pool_back_tensor(pool, &request, &tensor) != CUDA_SUCCESS) {
		if (!make_room(&request)) {
			remove_tensor(address);
			return false;
		}
	}
	return true;
}

/* As when a neighbour asks: it does not wait, and takes what it safely can. */
static uint64_t
give_back(void)
{
	uint64_t bytes;
	pool_trim_cache(
		pool,
		&(struct pool_cache_trim){{.keeps_floor = true,
					   .is_urgent = true,
					   .interruptions = &no_interruptions},
					  .freed_by_ms = UINT64_MAX},
		&bytes);
	return bytes;
}

static void
scribble(uint64_t address, uint64_t size_bytes, unsigned char value)
{
	for (uint64_t i = 0; i <= 4; i++)
		assert_int_equal(
			cuMemsetD8Async(address + (size_bytes - 1) * i / 4,
					value, 1, stream),
			CUDA_SUCCESS);
}

static void
verify(uint64_t address, uint64_t size_bytes, unsigned char expected)
{
	assert_int_equal(cuStreamSynchronize(stream), CUDA_SUCCESS);
	for (uint64_t i = 0; i <= 4; i++) {
		unsigned char value;
		assert_int_equal(
			cuMemcpyDtoH(&value, address + (size_bytes - 1) * i / 4,
				     1),
			CUDA_SUCCESS);
		assert_int_equal(value, expected);
	}
}

static const struct variant plain = {.page_bytes = 2 * MIB};

/* Its tensor is freed, with work on it that has not run yet. */
static uint64_t
add_busy_segment(uint64_t size_bytes)
{
	uint64_t segment = add_segment(size_bytes);
	assert_true(add_tensor(segment, size_bytes));
	simgpu_set_pace(stream, SIMGPU_HELD);
	scribble(segment, size_bytes, 1);
	remove_tensor(segment);
	return segment;
}

static void
a_request_waits_for_work_on_the_pages_that_it_takes(void **state)
{
	(void)state;
	open_pool(&plain);
	uint64_t first = add_busy_segment(200 * MIB);
	uint64_t second = add_segment(CAP_BYTES);
	assert_int_not_equal(second, 0);
	assert_int_equal(pool_read_absent_bytes(pool), 200 * MIB);
	assert_int_equal(cuStreamSynchronize(stream), CUDA_SUCCESS);

	simgpu_set_pace(stream, SIMGPU_LAZY);
	assert_int_equal(free_segment(first), CUDA_SUCCESS);
	assert_int_equal(free_segment(second), CUDA_SUCCESS);
	close_pool();
}

static void
pages_go_back_only_after_the_work_on_them(void **state)
{
	(void)state;
	open_pool(&plain);
	uint64_t segment = add_busy_segment(200 * MIB);
	assert_int_equal(give_back(), 0);
	simgpu_set_pace(stream, SIMGPU_LAZY);
	assert_int_equal(cuStreamSynchronize(stream), CUDA_SUCCESS);
	assert_int_equal(give_back(), 200 * MIB);
	assert_int_equal(simgpu_used_bytes(0), 0);
	assert_int_equal(free_segment(segment), CUDA_SUCCESS);
	close_pool();
}

static void
a_page_that_two_tensors_share_stays_for_either(void **state)
{
	(void)state;
	open_pool(&plain);
	uint64_t segment = add_segment(20 * MIB);
	assert_true(add_tensor(segment, 5 * MIB));
	assert_true(add_tensor(segment + 5 * MIB, 4 * MIB));
	scribble(segment + 5 * MIB, 4 * MIB, 2);
	remove_tensor(segment);
	assert_int_equal(give_back(), 14 * MIB);
	verify(segment + 5 * MIB, 4 * MIB, 2);
	assert_int_equal(free_segment(segment), CUDA_SUCCESS);
	close_pool();
}

static void
pages_that_were_live_in_a_capture_stay(void **state)
{
	(void)state;
	open_pool(&plain);
	uint64_t segment = add_segment(100 * MIB);
	uint64_t before = segment;
	uint64_t during = segment + 10 * MIB;
	uint64_t after = segment + 20 * MIB;
	assert_true(add_tensor(before, 10 * MIB));
	struct stream_ref captured = {.context = context, .handle = stream};
	capture_confirm(
		capture_announce(&captured, CU_STREAM_CAPTURE_MODE_GLOBAL),
		true);
	assert_true(add_tensor(during, 10 * MIB));
	remove_tensor(during);
	capture_confirm(capture_detach(&captured), false);
	remove_tensor(before);
	assert_true(add_tensor(after, 10 * MIB));
	remove_tensor(after);

	assert_int_equal(give_back(), 80 * MIB);
	assert_int_equal(add_segment(CAP_BYTES - 18 * MIB), 0);
	scribble(segment, 20 * MIB, 3);
	verify(segment, 20 * MIB, 3);
	assert_int_equal(free_segment(segment), CUDA_SUCCESS);
	close_pool();
}

static void
a_pinned_segment_gets_all_its_pages_and_keeps_them(void **state)
{
	(void)state;
	open_pool(&plain);
	uint64_t segment = add_segment(100 * MIB);
	assert_true(add_tensor(segment, MIB));
	assert_int_equal(give_back(), 98 * MIB);
	struct pool_request request = {.arena = ARENA_VMM};
	assert_int_equal(pool_pin_segment(pool, &request, segment),
			 CUDA_SUCCESS);
	assert_int_equal(give_back(), 0);
	assert_int_equal(simgpu_used_bytes(0), 100 * MIB);
	assert_int_equal(free_segment(segment), CUDA_SUCCESS);
	close_pool();
}

static void
no_page_goes_after_a_report_that_makes_no_sense(void **state)
{
	(void)state;
	open_pool(&plain);
	uint64_t segment = add_segment(100 * MIB);
	assert_true(add_tensor(segment, MIB));
	remove_tensor(segment + 50 * MIB);
	assert_int_equal(give_back(), 0);
	assert_int_equal(free_segment(segment), CUDA_SUCCESS);
	close_pool();
}

/* Nothing looks at the pool until the last report, however many there are. */
static struct framework_stats
stats_after_reports(int count, bool wants_serial)
{
	open_pool(&plain);
	uint64_t segment = add_segment(64 * MIB);
	bool is_live[64] = {0};
	uint64_t own_seed = 7;
	for (int i = 0; i < count; i++) {
		uint64_t slot = random_below(&own_seed, 64);
		struct pool_tensor tensor = {segment + slot * MIB,
					     MIB - 512 * (slot % 3),
					     .wants_serial = wants_serial};
		if (is_live[slot])
			pool_remove_tensor(pool, &tensor);
		else
			assert_true(pool_add_tensor(pool, &tensor));
		is_live[slot] = !is_live[slot];
		assert_true(!wants_serial || tensor.serial > 0);
	}
	struct pool_stats stats;
	pool_sample_stats(pool, true, &stats);
	assert_int_equal(free_segment(segment), CUDA_SUCCESS);
	close_pool();
	return stats.tensors;
}

static void
queued_reports_give_the_same_figures_as_answered_ones(void **state)
{
	(void)state;
	for (int count = 1; count < 20000; count *= 2) {
		struct framework_stats queued =
			stats_after_reports(count, false);
		struct framework_stats answered =
			stats_after_reports(count, true);
		assert_int_equal(queued.traffic, count);
		assert_true(queued.peak_live_bytes > 0);
		assert_int_equal(queued.peak_live_bytes,
				 answered.peak_live_bytes);
		assert_int_equal(queued.peak_stranded_bytes,
				 answered.peak_stranded_bytes);
		assert_memory_equal(&queued.now, &answered.now,
				    sizeof(queued.now));
		assert_memory_equal(&queued.at_peak, &answered.at_peak,
				    sizeof(queued.at_peak));
	}
}

static struct pool_block segments[SEGMENTS];
static struct tensor tensors[TENSORS];

static bool
is_free(uint64_t address, uint64_t size_bytes)
{
	for (int i = 0; i < TENSORS; i++)
		if (tensors[i].address < address + size_bytes &&
		    address < tensors[i].address + tensors[i].size_bytes)
			return false;
	return true;
}

static void
place(struct tensor *tensor, struct pool_block *segment)
{
	if (!segment->address) {
		segment->size_bytes = 2 * MIB * (1 + random_below(&seed, 60));
		segment->address = add_segment(segment->size_bytes);
		if (!segment->address)
			return;
	}
	uint64_t units = segment->size_bytes / 512;
	uint64_t count =
		1 + random_below(&seed, units >> random_below(&seed, 6));
	uint64_t address =
		segment->address + 512 * random_below(&seed, units - count + 1);
	if (!is_free(address, 512 * count) || !add_tensor(address, 512 * count))
		return;
	*tensor = (struct tensor){address, 512 * count,
				  (unsigned char)random_below(&seed, 256)};
	scribble(tensor->address, tensor->size_bytes, tensor->value);
}

/* If its pages go too soon, the last write faults or lands on another. */
static void
release(struct tensor *tensor)
{
	if (random_below(&seed, 4) == 0)
		verify(tensor->address, tensor->size_bytes, tensor->value);
	scribble(tensor->address, tensor->size_bytes, 0);
	remove_tensor(tensor->address);
	*tensor = (struct tensor){0};
}

static const char *const fallible[] = {"cuMemCreate",    "cuMemMap",
				       "cuMemSetAccess", "cuMemUnmap",
				       "cuMemGetInfo",   "cuCtxSynchronize"};
#define FALLIBLE_COUNT (sizeof(fallible) / sizeof(*fallible))

static void
disturb(const struct variant *variant, struct pool_block *segment)
{
	uint64_t choice = random_below(&seed, 100);
	if (choice < 2) {
		simgpu_set_pace(stream, SIMGPU_LAZY);
		give_back();
	} else if (choice < 10) {
		simgpu_set_pace(stream, SIMGPU_HELD);
	} else if (choice < 20 && variant->has_failures) {
		simgpu_fail_call(fallible[random_below(&seed, FALLIBLE_COUNT)],
				 1 + random_below(&seed, 5),
				 choice % 2 ? CUDA_ERROR_OUT_OF_MEMORY
					    : CUDA_ERROR_UNKNOWN);
	} else if (segment->address &&
		   is_free(segment->address, segment->size_bytes) &&
		   free_segment(segment->address) == CUDA_SUCCESS) {
		segment->address = 0;
	}
}

static void
check_counts(void)
{
	struct pool_stats stats;
	pool_sample_stats(pool, false, &stats);
	uint64_t live_bytes = 0;
	for (int i = 0; i < TENSORS; i++)
		live_bytes += tensors[i].size_bytes;
	assert_int_equal(stats.tensors.now.live_bytes, live_bytes);
	assert_sound(pool_check(pool));
	assert_int_equal(simgpu_used_bytes(0), budget.held_bytes);
	assert_in_range(budget.held_bytes, 0, CAP_BYTES);
}

static void
random_use_keeps_data_and_invariants(void **state)
{
	const struct variant *variant = *state;
	struct simgpu_objects before;
	simgpu_count_objects(&before);
	open_pool(variant);
	for (int step = 0; step < STEPS; step++) {
		struct tensor *tensor = &tensors[random_below(&seed, TENSORS)];
		if (tensor->address)
			release(tensor);
		else
			place(tensor, &segments[random_below(&seed, SEGMENTS)]);
		disturb(variant, &segments[random_below(&seed, SEGMENTS)]);
		check_counts();
	}
	struct pool_stats stats;
	pool_sample_stats(pool, false, &stats);
	assert_true(stats.paging.moves > 10);

	for (size_t i = 0; i < FALLIBLE_COUNT; i++)
		simgpu_fail_call(fallible[i], 0, CUDA_SUCCESS);
	simgpu_set_pace(stream, SIMGPU_LAZY);
	for (int i = 0; i < TENSORS; i++)
		if (tensors[i].address)
			release(&tensors[i]);
	for (int i = 0; i < SEGMENTS; i++) {
		if (segments[i].address)
			assert_int_equal(free_segment(segments[i].address),
					 CUDA_SUCCESS);
		segments[i].address = 0;
	}
	close_pool();
	struct simgpu_objects after;
	simgpu_count_objects(&after);
	assert_memory_equal(&before, &after, sizeof(after));
}

static void
memory_that_is_soon_retaken_is_kept_longer(void **state)
{
	(void)state;
	settings.reclaim_ms = RECLAIM_UNSET;
	settings.idle_ms = 1000;
	struct delay delay = {0};
	delay_observe(&delay, GIB, 0);
	assert_int_equal(delay_idle_ms(&delay), 10000);
	assert_int_equal(delay_short_ms(&delay), 1000);
	assert_int_equal(delay_age_ms(&delay), 30000);

	delay_note_release(&delay, 10000, 800 * MIB, 224 * MIB);
	delay_observe(&delay, 300 * MIB, 0);
	assert_int_equal(delay_idle_ms(&delay), 10000);
	delay_observe(&delay, GIB, 0);
	assert_true(delay_idle_ms(&delay) >= 20000);
	assert_int_equal(delay_short_ms(&delay), delay_idle_ms(&delay));

	settings.reclaim_ms = 500;
	assert_int_equal(delay_idle_ms(&delay), 500);
	settings.reclaim_ms = -1;
	assert_int_equal(delay_idle_ms(&delay), DELAY_NEVER);
}

static int
start_cuda(void **state)
{
	(void)state;
	const char *chosen = getenv("TEST_SEED");
	seed = chosen ? strtoull(chosen, NULL, 10) : 1;
	return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
	       cuCtxSetCurrent(context) || !driver_load() ||
	       cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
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
		cmocka_unit_test(
			a_request_waits_for_work_on_the_pages_that_it_takes),
		cmocka_unit_test(pages_go_back_only_after_the_work_on_them),
		cmocka_unit_test(
			a_page_that_two_tensors_share_stays_for_either),
		cmocka_unit_test(pages_that_were_live_in_a_capture_stay),
		cmocka_unit_test(
			a_pinned_segment_gets_all_its_pages_and_keeps_them),
		cmocka_unit_test(
			no_page_goes_after_a_report_that_makes_no_sense),
		cmocka_unit_test(
			queued_reports_give_the_same_figures_as_answered_ones),
		VARIANT("no floor", .page_bytes = 2 * MIB),
		VARIANT("a floor, deferred", 2 * MIB, CAP_BYTES,
			.defers_frees = true),
		VARIANT("large pages", .page_bytes = 8 * MIB),
		VARIANT("driver calls failing", 2 * MIB, CAP_BYTES / 2,
			.has_failures = true),
		cmocka_unit_test(memory_that_is_soon_retaken_is_kept_longer),
	};
	return cmocka_run_group_tests(tests, start_cuda, NULL);
}
