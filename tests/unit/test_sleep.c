/*
 * A pool that sleeps and wakes at random on the simulated GPU, against its
 * checker and a model of each block's bytes. The test plays the gate: it queues
 * no work and makes no request while the pool is asleep.
 */
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "budget/host_memory.h"
#include "common/config.h"
#include "pool/sleep.h"
#include "simgpu/simgpu.h"

#define CAP_BYTES (96 * MIB)
#define BLOCKS 14
#define ROUNDS 24
#define STEPS_PER_ROUND 40
#define PIECE_BYTES (2 * MIB)

struct variant {
	uint64_t page_bytes;
	uint64_t floor_bytes;
	bool defers_frees;
	bool is_paged; /* Plain blocks are segments with one tensor each. */
	bool has_failures;
};

struct model {
	struct pool_block block;
	/* The bytes that matter: the whole block, or its tensor. */
	uint64_t start;
	uint64_t size_bytes;
	uint8_t value;
	struct pool_pin *pin;
};

static const struct variant *variant;
static CUcontext context;
static CUstream stream;
static struct budget budget;
static struct pool *pool;
static struct model models[BLOCKS];
static uint64_t seed;
static atomic_uint no_interruptions;

/* What the rounds have come to, so that a test that reaches nothing fails. */
static struct {
	uint64_t moved_bytes;
	uint64_t dropped_bytes;
	unsigned stop_count;
	unsigned failed_wake_count;
} seen;

/* After so many calls, the next so many fail. */
static uint64_t good_call_count;
static uint64_t bad_call_count;
static uint64_t pages_until_interruption;

/* Giving up on a release, or on a thread's own state, is no test of sleep. */
static CUresult
fail_some(const char *call)
{
	static const char *const fallible[] = {
		"cuMemCreate",     "cuMemMap",          "cuMemSetAccess",
		"cuMemUnmap",      "cuMemcpyDtoHAsync", "cuMemcpyHtoDAsync",
		"cuMemsetD8Async", "cuMemHostAlloc",    "cuStreamSynchronize",
		"cuStreamCreate"};
	bool is_fallible = false;
	for (size_t i = 0; i < sizeof(fallible) / sizeof(*fallible); i++)
		is_fallible |= strcmp(call, fallible[i]) == 0;
	if (!is_fallible || bad_call_count == 0)
		return CUDA_SUCCESS;
	if (good_call_count > 0) {
		good_call_count--;
		return CUDA_SUCCESS;
	}
	return bad_call_count-- % 2 ? CUDA_ERROR_UNKNOWN
				    : CUDA_ERROR_OUT_OF_MEMORY;
}

static void
perhaps_fail_soon(void)
{
	good_call_count = random_below(&seed, 80);
	bad_call_count = variant->has_failures && random_below(&seed, 3)
				 ? UINT64_C(1) << random_below(&seed, 5)
				 : 0;
}

/* Each piece has a value of its own, so a page in the wrong place shows. */
static void
for_each_piece(const struct model *model,
	       void (*visit)(uint64_t address, uint64_t size_bytes,
			     uint8_t value))
{
	uint64_t end = model->start + model->size_bytes;
	uint8_t value = model->value;
	for (uint64_t at = model->start, next; at < end; at = next, value++) {
		next = min_u64(round_down(at, PIECE_BYTES) + PIECE_BYTES, end);
		visit(at, next - at, value);
	}
}

/* Half of the whole pages stay uniform. */
static uint8_t
last_byte_of(uint8_t value)
{
	return value & 0xfe;
}

static void
write_piece(uint64_t address, uint64_t size_bytes, uint8_t value)
{
	assert_int_equal(cuMemsetD8Async(address, value, size_bytes, stream),
			 CUDA_SUCCESS);
	assert_int_equal(cuMemsetD8Async(address + size_bytes - 1,
					 last_byte_of(value), 1, stream),
			 CUDA_SUCCESS);
}

static void
verify_piece(uint64_t address, uint64_t size_bytes, uint8_t value)
{
	for (uint64_t i = 0; i <= 2; i++) {
		uint8_t found;
		assert_int_equal(
			cuMemcpyDtoH(&found, address + (size_bytes - 1) * i / 2,
				     1),
			CUDA_SUCCESS);
		assert_int_equal(found, i == 2 ? last_byte_of(value) : value);
	}
}

static bool
make_room(struct pool_request *request)
{
	static const enum pool_step steps[] = {POOL_COLLECT_FREES,
					       POOL_WAIT_FOR_STREAMS,
					       POOL_WAIT_FOR_TENSORS};
	if (request->uses_headroom)
		return false;
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		if (pool_reclaim_step(pool, steps[i], &request->stream,
				      &(uint64_t){0}))
			return true;
	request->uses_headroom = true;
	return true;
}

static void
add_tensor(struct model *model)
{
	uint64_t units = model->block.size_bytes / 512;
	uint64_t count = 1 + random_below(&seed, units);
	struct pool_tensor tensor = {
		model->block.address +
			512 * random_below(&seed, units - count + 1),
		.size_bytes = 512 * count};
	struct pool_request request = {.arena = ARENA_VMM};
	bool is_backed = pool_add_tensor(pool, &tensor);
	while (!is_backed &&
	       !(is_backed = pool_back_tensor(pool, &request, &tensor) == 0) &&
	       make_room(&request))
		;
	if (!is_backed)
		pool_remove_tensor(pool, &tensor);
	model->start = tensor.address;
	model->size_bytes = is_backed ? tensor.size_bytes : 0;
}

static void
allocate(struct model *model)
{
	static const uint64_t limits[] = {4 * KIB, MIB, 6 * MIB, 30 * MIB};
	bool is_ordered = random_below(&seed, variant->is_paged ? 6 : 2) == 0;
	bool is_segment = variant->is_paged && !is_ordered;
	struct pool_request request = {
		{context, .handle = is_ordered ? stream : NULL},
		is_segment ? PIECE_BYTES * (1 + random_below(&seed, 20))
			   : 3 + random_below(&seed,
					      limits[random_below(&seed, 4)]),
		ARENA_VMM,
		{.cache = is_segment ? CACHE_PAGED : 0},
		.may_evict = is_segment,
		.may_shard = true};
	while (pool_alloc(pool, &request, &model->block) != CUDA_SUCCESS)
		if (!make_room(&request))
			return;
	model->start = model->block.address;
	model->size_bytes = request.size_bytes;
	if (is_segment) {
		pool_add_segment(pool, model->start, request.size_bytes);
		add_tensor(model);
	} else if (random_below(&seed, 10) == 0) {
		assert_int_equal(pool_pin(pool, model->start,
					  model->block.serial, &model->pin),
				 CUDA_SUCCESS);
	}
}

static bool
is_segment(const struct model *model)
{
	return model->block.origin.cache == CACHE_PAGED;
}

/* A segment loses its tensor first, and mostly stays for another. */
static void
release(struct model *model, bool keeps_segment)
{
	if (is_segment(model) && model->size_bytes > 0)
		pool_remove_tensor(
			pool, &(struct pool_tensor){.address = model->start});
	model->size_bytes = 0;
	if (is_segment(model) && keeps_segment)
		return;
	struct stream_ref order = {context, .handle = stream};
	bool is_ordered = model->block.is_ordered;
	if (!is_ordered ||
	    !pool_free_in_shard(pool, &order, model->block.address))
		assert_int_equal(pool_free(pool, model->block.address,
					   is_ordered ? &order : NULL,
					   &(struct pool_block){0}),
				 CUDA_SUCCESS);
	if (model->pin)
		pool_unpin(pool, model->pin);
	*model = (struct model){0};
}

static void
step_awake(void)
{
	struct model *model = &models[random_below(&seed, BLOCKS)];
	if (model->size_bytes > 0) {
		release(model, random_below(&seed, 4) > 0);
		return;
	}
	if (model->block.address)
		add_tensor(model);
	else
		allocate(model);
	model->value = (uint8_t)random_below(&seed, 256);
	for_each_piece(model, write_piece);
}

/* Enough requests give the stream a shard. */
static void
keep_stream_busy(void)
{
	struct pool_request request = {
		{context, .handle = stream}, KIB, ARENA_VMM, .may_shard = true};
	struct pool_block block;
	for (int i = 0; i < 256 && pool_alloc(pool, &request, &block) == 0; i++)
		assert_int_equal(
			pool_free(pool, block.address, &request.stream, &block),
			CUDA_SUCCESS);
}

static void
trim(bool is_urgent, bool keeps_floor)
{
	struct pool_trim options = {keeps_floor, is_urgent, .may_wait = true,
				    .interruptions = &no_interruptions};
	pool_wait_for_frees(pool);
	pool_trim_cache(
		pool,
		&(struct pool_cache_trim){options, .freed_by_ms = UINT64_MAX},
		&(uint64_t){0});
	pool_trim(pool, &options);
}

static bool
goes_on(void)
{
	return pages_until_interruption-- > 0;
}

static void
check_books(void)
{
	assert_sound(pool_check(pool));
	assert_in_range(host_memory_taken_bytes(), 0, budget.sleeping_bytes);
	assert_int_equal(budget.charged_bytes,
			 budget.held_bytes + budget.sleeping_bytes);
	assert_in_range(budget.charged_bytes, 0, CAP_BYTES);
}

static void
sleep_some(void)
{
	uint64_t way = random_below(&seed, 6);
	pages_until_interruption = way == 0 ? random_below(&seed, 12) : 1000;
	settings.host_limit.is_set = way == 1;
	settings.host_limit.bytes = random_below(&seed, 24 * MIB);
	uint64_t sleeping_bytes = budget.sleeping_bytes;
	struct pool_sleep_result result;
	perhaps_fail_soon();
	pool_sleep(pool, way == 2 ? 1 : UINT64_MAX, goes_on, &result);
	bad_call_count = 0;

	assert_false(result.has_failed_round_trip);
	assert_int_equal(budget.sleeping_bytes - sleeping_bytes,
			 result.moved_bytes);
	bool is_stopped = result.failure != CUDA_SUCCESS ||
			  result.host_obstacle || result.was_interrupted;
	if (!is_stopped && way != 2)
		assert_int_equal(pool_read_movable(pool).bytes, 0);
	seen.moved_bytes += result.moved_bytes;
	seen.stop_count += is_stopped;
}

static CUresult
try_to_wake(void)
{
	struct pool_stock stock = {0};
	perhaps_fail_soon();
	CUresult result = pool_get_stock(pool, &stock);
	if (result == CUDA_SUCCESS)
		result = pool_wake(pool, &stock);
	pool_drop_stock(pool, &stock);
	bad_call_count = 0;
	seen.failed_wake_count += result != CUDA_SUCCESS;
	assert_int_equal(pool_is_asleep(pool), result != CUDA_SUCCESS);
	return result;
}

static void
drop_freed(bool is_urgent)
{
	uint64_t sleeping_bytes = budget.sleeping_bytes;
	trim(is_urgent, true);
	seen.dropped_bytes += sleeping_bytes - budget.sleeping_bytes;
}

static void
step_asleep(void)
{
	struct model *model = &models[random_below(&seed, BLOCKS)];
	uint64_t choice = random_below(&seed, 8);
	if (choice == 0) {
		sleep_some();
	} else if (choice < 3) {
		drop_freed(choice == 1);
	} else if (model->block.address) {
		release(model, choice % 2);
	}
	/* A reader goes on using what is pinned. */
	if (model->pin)
		for_each_piece(model, verify_piece);
}

static void
sleep_and_wake(void)
{
	assert_int_equal(cuCtxSynchronize(), CUDA_SUCCESS);
	pool_begin_sleep(pool);
	if (random_below(&seed, 4) > 0)
		trim(true, false);
	else if (variant->floor_bytes > 0)
		trim(true, true);
	sleep_some();
	do {
		check_books();
		for (uint64_t i = random_below(&seed, 6); i-- > 0;)
			step_asleep();
		if (random_below(&seed, 2))
			drop_freed(true);
		check_books();
	} while (try_to_wake() != CUDA_SUCCESS);

	check_books();
	assert_int_equal(budget.sleeping_bytes, 0);
	assert_int_equal(simgpu_used_bytes(0), budget.held_bytes);
	for (int i = 0; i < BLOCKS; i++)
		for_each_piece(&models[i], verify_piece);
}

static void
open_pool(const struct variant *chosen, uint64_t cap_bytes)
{
	variant = chosen;
	budget_init(&budget, 24 * GIB, cap_bytes);
	pool = pool_create(0, &budget, variant->defers_frees);
	assert_null(pool_open_vmm(pool, variant->page_bytes));
	pool_set_floor(pool, ARENA_VMM, variant->floor_bytes);
}

static void
close_pool(void)
{
	for (int i = 0; i < BLOCKS; i++)
		if (models[i].block.address)
			release(&models[i], false);
	pool_reclaim_step(pool, POOL_WAIT_FOR_TENSORS,
			  &(struct stream_ref){.context = context},
			  &(uint64_t){0});
	trim(false, false);
	assert_int_equal(budget.charged_bytes, 0);
	assert_int_equal(host_memory_taken_bytes(), 0);
	pool_destroy(pool);
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	assert_memory_equal(&objects, &(struct simgpu_objects){0},
			    sizeof(objects));
}

static void
sleep_all(void)
{
	struct pool_sleep_result result;
	pages_until_interruption = UINT64_MAX;
	settings.host_limit.is_set = false;
	assert_int_equal(cuCtxSynchronize(), CUDA_SUCCESS);
	pool_begin_sleep(pool);
	trim(true, false);
	pool_sleep(pool, UINT64_MAX, goes_on, &result);
	assert_int_equal(result.failure, CUDA_SUCCESS);
	assert_int_equal(simgpu_used_bytes(0), 0);
}

/* The trial's own pages are given up if the driver will not unmap them. */
static void
pass_round_trip(void)
{
	struct pool_request request = {
		{.context = context}, KIB, .arena = ARENA_VMM};
	assert_int_equal(pool_alloc(pool, &request, &models[0].block),
			 CUDA_SUCCESS);
	sleep_all();
	while (try_to_wake() != CUDA_SUCCESS)
		;
	release(&models[0], false);
}

static void
random_sleeps_keep_data_and_books(void **state)
{
	open_pool(*state, CAP_BYTES);
	if (variant->has_failures)
		pass_round_trip();
	memset(&seen, 0, sizeof(seen));
	for (int round = 0; round < ROUNDS; round++) {
		if (round % 3 == 0)
			keep_stream_busy();
		for (int step = 0; step < STEPS_PER_ROUND; step++)
			step_awake();
		sleep_and_wake();
	}
	assert_true(seen.moved_bytes > 2 * CAP_BYTES);
	assert_true(seen.dropped_bytes > 0 && seen.stop_count > 0);
	assert_int_equal(seen.failed_wake_count > 0, variant->has_failures);
	close_pool();
}

static void
a_large_floor_goes_uncopied_and_comes_back(void **state)
{
	(void)state;
	open_pool(&(struct variant){2 * MIB, .floor_bytes = 6 * GIB}, 6 * GIB);
	struct pool_request request = {
		{.context = context}, 6 * MIB, .arena = ARENA_VMM};
	struct model *model = &models[0];
	assert_int_equal(pool_alloc(pool, &request, &model->block),
			 CUDA_SUCCESS);
	*model = (struct model){model->block, model->block.address,
				.size_bytes = 6 * MIB};
	for_each_piece(model, write_piece);
	assert_int_equal(simgpu_used_bytes(0), 6 * GIB);

	sleep_all();
	assert_int_equal(budget.sleeping_bytes, 6 * MIB);
	assert_int_equal(host_memory_taken_bytes(), 2 * MIB);
	trim(false, true);
	assert_int_equal(simgpu_used_bytes(0), 0);
	assert_int_equal(try_to_wake(), CUDA_SUCCESS);
	for_each_piece(model, verify_piece);
	trim(false, true);
	assert_int_equal(simgpu_used_bytes(0), 6 * GIB);
	close_pool();
}

static bool
expect_read_only(void)
{
	unsigned long long access;
	assert_int_equal(
		cuMemGetAccess(
			&access,
			&(CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE},
			models[0].block.address),
		CUDA_SUCCESS);
	assert_int_equal(access, CU_MEM_ACCESS_FLAGS_PROT_READ);
	return true;
}

static void
a_page_cannot_be_written_while_it_is_copied(void **state)
{
	(void)state;
	open_pool(&(struct variant){.page_bytes = 2 * MIB}, CAP_BYTES);
	struct pool_request request = {
		{.context = context}, 2 * MIB, .arena = ARENA_VMM};
	assert_int_equal(pool_alloc(pool, &request, &models[0].block),
			 CUDA_SUCCESS);
	struct pool_sleep_result result;
	pool_begin_sleep(pool);
	pool_sleep(pool, UINT64_MAX, expect_read_only, &result);
	assert_int_equal(result.moved_bytes, 2 * MIB);
	assert_int_equal(try_to_wake(), CUDA_SUCCESS);
	close_pool();
}

static int
start_cuda(void **state)
{
	(void)state;
	const char *chosen = getenv("TEST_SEED");
	seed = chosen ? strtoull(chosen, NULL, 10) : 1;
	simgpu_intercept(fail_some);
	return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
	       cuCtxSetCurrent(context) || !driver_load() ||
	       cuStreamCreate(&stream, 0);
}

#define VARIANT(name, ...)                                                     \
	{                                                                      \
		name, random_sleeps_keep_data_and_books, NULL, NULL,           \
			&(struct variant){__VA_ARGS__},                        \
	}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		VARIANT("a floor, deferred", 2 * MIB, CAP_BYTES / 2,
			.defers_frees = true),
		VARIANT("large pages", .page_bytes = 8 * MIB),
		VARIANT("driver calls failing", 2 * MIB, .has_failures = true),
		VARIANT("paged, driver calls failing", 2 * MIB,
			.is_paged = true, .has_failures = true),
		cmocka_unit_test(a_page_cannot_be_written_while_it_is_copied),
		cmocka_unit_test(a_large_floor_goes_uncopied_and_comes_back),
	};
	return cmocka_run_group_tests(tests, start_cuda, NULL);
}
