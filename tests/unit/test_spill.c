/*
 * A pool that spills at random on a small card, against its checker and a model
 * of each block's bytes. Driver calls fail while pages spill, sleep and return.
 */
#include "unit.h"

#include <stdlib.h>

#include "base/units.h"
#include "budget/host_memory.h"
#include "common/config.h"
#include "pool/spill.h"
#include "simgpu/simgpu.h"

#define CARD "64M"
#define CARD_BYTES (64 * MIB)
#define SPILL_BYTES (40 * MIB)
#define BLOCKS 28
#define STEPS 2500
#define MARK_COUNT 6

struct variant {
	uint64_t seed;
	uint64_t cap_bytes;
	bool is_paged;
	bool has_failures;
};

struct model {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t used_bytes; /* In a paged segment, of its one tensor. */
	bool is_ordered;
	bool is_paged;
	uint8_t value;
};

static const char *const fallible_calls[] = {
	"cuMemCreate",         "cuMemMap",          "cuMemSetAccess",
	"cuMemUnmap",          "cuMemcpyDtoHAsync", "cuMemcpyHtoDAsync",
	"cuStreamSynchronize", "cuMemHostAlloc",    "cuStreamCreate"};
#define FALLIBLE_COUNT (sizeof(fallible_calls) / sizeof(*fallible_calls))

static const struct variant *variant;
static CUcontext context;
static CUstream stream;
static struct budget budget;
static struct pool *pool;
static struct model models[BLOCKS];
static uint64_t seed;
static atomic_uint no_interruptions;

/* What the run has met, so that it cannot pass by doing nothing. */
static struct {
	unsigned refusals, returns, mended, wake_spills;
} met;

static void
plan_failures(void)
{
	for (uint64_t i = variant->has_failures ? random_below(&seed, 3) : 0;
	     i > 0; i--) {
		uint64_t call = random_below(&seed, FALLIBLE_COUNT);
		simgpu_fail_call(fallible_calls[call],
				 1 + random_below(&seed, 5),
				 call == 0 ? CUDA_ERROR_OUT_OF_MEMORY
					   : CUDA_ERROR_UNKNOWN);
	}
}

static void
cancel_failures(void)
{
	for (size_t i = 0; i < FALLIBLE_COUNT; i++)
		simgpu_fail_call(fallible_calls[i], 0, CUDA_SUCCESS);
	assert_sound(pool_check(pool));
}

static uint64_t
mark_address(const struct model *model, uint64_t index)
{
	return model->address +
	       (model->used_bytes - 1) * index / (MARK_COUNT - 1);
}

static void
scribble(struct model *model)
{
	model->value = (uint8_t)random_below(&seed, 256);
	for (uint64_t i = 0; i < MARK_COUNT; i++)
		assert_int_equal(cuMemsetD8Async(mark_address(model, i),
						 model->value, 1, stream),
				 CUDA_SUCCESS);
}

static void
verify(const struct model *model)
{
	assert_int_equal(cuStreamSynchronize(stream), CUDA_SUCCESS);
	for (uint64_t i = 0; model->used_bytes > 0 && i < MARK_COUNT; i++) {
		uint8_t value;
		assert_int_equal(
			cuMemcpyDtoH(&value, mark_address(model, i), 1),
			CUDA_SUCCESS);
		assert_int_equal(value, model->value);
	}
}

/* Returns whether a request that was refused is to be tried again. */
static bool
make_room(struct pool_request *request)
{
	if (request->spills) {
		met.refusals++;
		return false;
	}
	for (enum pool_step step = 0; step <= POOL_WAIT_FOR_STREAMS; step++)
		if (step != POOL_RELEASE_PAGES && step != POOL_EVICT_PAGES)
			pool_reclaim_step(pool, step, &request->stream,
					  &(uint64_t){UINT64_MAX});
	request->uses_headroom = request->spills = true;
	return true;
}

static void
allocate(struct model *model)
{
	static const uint64_t limits[] = {200 * KIB, 6 * MIB, 24 * MIB};
	*model = (struct model){
		.size_bytes =
			1 + random_below(&seed, limits[random_below(&seed, 3)]),
		.is_paged = variant->is_paged && random_below(&seed, 2)};
	model->is_ordered = !model->is_paged && random_below(&seed, 2);
	if (model->is_paged)
		model->size_bytes =
			round_up(model->size_bytes, 2 * MIB) + 2 * MIB;
	struct pool_request request = {
		{context, .handle = model->is_ordered ? stream : NULL},
		model->size_bytes,
		ARENA_VMM,
		{.cache = model->is_paged ? CACHE_PAGED : CACHE_NONE},
		.may_evict = variant->is_paged};
	struct pool_block block = {0};
	plan_failures();
	while (pool_alloc(pool, &request, &block) != CUDA_SUCCESS &&
	       make_room(&request))
		;
	cancel_failures();
	model->address = block.address;
	if (block.address && model->is_paged) {
		pool_add_segment(pool, block.address, model->size_bytes);
	} else if (block.address) {
		model->used_bytes = model->size_bytes;
		scribble(model);
	}
}

static void
remove_tensor(struct model *model)
{
	pool_remove_tensor(pool,
			   &(struct pool_tensor){.address = model->address});
	model->used_bytes = 0;
}

static void
add_tensor(struct model *model)
{
	model->used_bytes =
		2 * MIB *
		(1 + random_below(&seed, model->size_bytes / (2 * MIB)));
	struct pool_tensor tensor = {model->address,
				     .size_bytes = model->used_bytes};
	struct pool_request request = {.arena = ARENA_VMM};
	bool is_backed = pool_add_tensor(pool, &tensor);
	plan_failures();
	while (!is_backed &&
	       !(is_backed = pool_back_tensor(pool, &request, &tensor) ==
			     CUDA_SUCCESS) &&
	       make_room(&request))
		;
	cancel_failures();
	if (is_backed)
		scribble(model);
	else
		remove_tensor(model);
}

static void
release(struct model *model)
{
	if (model->is_paged && model->used_bytes > 0)
		remove_tensor(model);
	struct stream_ref ref = {context, .handle = stream};
	assert_int_equal(pool_free(pool, model->address,
				   model->is_ordered ? &ref : NULL,
				   &(struct pool_block){0}),
			 CUDA_SUCCESS);
	*model = (struct model){0};
}

static void
use(struct model *model)
{
	verify(model);
	if (!model->address)
		allocate(model);
	else if (!model->is_paged || random_below(&seed, 4) == 0)
		release(model);
	else if (model->used_bytes > 0)
		remove_tensor(model);
	else
		add_tensor(model);
}

static bool
always(void)
{
	return true;
}

static bool
mostly(void)
{
	return random_below(&seed, 20) > 0;
}

static bool
try_to_wake(void)
{
	struct pool_stock stock = {0};
	uint64_t count = pool_spill_count(pool);
	plan_failures();
	bool is_awake =
		pool_get_stock_with_spill(pool, 0, &stock) == CUDA_SUCCESS &&
		pool_wake(pool, &stock) == CUDA_SUCCESS;
	pool_drop_stock(pool, &stock);
	cancel_failures();
	met.wake_spills += is_awake && pool_spill_count(pool) > count;
	return is_awake;
}

static void
wake_and_verify(void)
{
	for (int i = 0; pool_is_asleep(pool) && !try_to_wake(); i++)
		assert_true(i < 200);
	for (int i = 0; i < BLOCKS; i++)
		verify(&models[i]);
}

static void
bring_back(void)
{
	uint64_t address = random_below(&seed, 2)
				   ? models[random_below(&seed, BLOCKS)].address
				   : 0;
	uint64_t bytes = address ? pool_spilled_bytes_at(pool, address)
				 : min_u64(budget.spilled_bytes, 8 * MIB);
	struct pool_stock stock = {0};
	pool_reclaim_step(pool, POOL_RELEASE_PAGES, &(struct stream_ref){0},
			  &(uint64_t){bytes});
	if (bytes == 0 ||
	    pool_get_card_stock(pool, bytes, &stock) != CUDA_SUCCESS)
		return;
	assert_int_equal(cuCtxSynchronize(), CUDA_SUCCESS);
	plan_failures();
	CUresult result =
		pool_unspill(pool, address, &stock, address ? always : mostly);
	met.returns += stock.used_count > 0;
	pool_drop_stock(pool, &stock);
	cancel_failures();
	if (address && result == CUDA_SUCCESS)
		assert_int_equal(pool_spilled_bytes_at(pool, address), 0);
	met.mended += pool_is_asleep(pool);
	wake_and_verify();
}

/* Blocks are freed meanwhile, and another party takes some of the card. */
static void
sleep_and_wake(void)
{
	assert_int_equal(cuCtxSynchronize(), CUDA_SUCCESS);
	uint64_t spilled_bytes = budget.spilled_bytes;
	struct pool_sleep_result result;
	pool_begin_sleep(pool);
	pool_sleep(pool, UINT64_MAX, mostly, &result);
	assert_int_equal(budget.spilled_bytes, spilled_bytes);
	struct model *model = &models[random_below(&seed, BLOCKS)];
	if (model->address)
		release(model);
	pool_release_spilled(pool);

	CUdeviceptr other = 0;
	uint64_t other_bytes =
		sub_saturating(CARD_BYTES - simgpu_used_bytes(0) + 4 * MIB,
			       budget.sleeping_bytes);
	if (other_bytes > 0 &&
	    cuMemAlloc(&other, other_bytes) == CUDA_SUCCESS) {
		try_to_wake();
		assert_int_equal(cuMemFree(other), CUDA_SUCCESS);
	}
	wake_and_verify();
}

static void
trim(void)
{
	pool_trim(pool,
		  &(struct pool_trim){.may_wait = true,
				      .interruptions = &no_interruptions});
}

static void
step(void)
{
	uint64_t choice = random_below(&seed, 100);
	if (choice < 80)
		use(&models[random_below(&seed, BLOCKS)]);
	else if (choice < 92)
		bring_back();
	else if (choice < 96)
		pool_release_spilled(pool);
	else if (choice < 98)
		trim();
	else
		sleep_and_wake();
	assert_sound(pool_check(pool));
	assert_true(budget.spilled_bytes <= SPILL_BYTES);
	assert_int_equal(host_memory_taken_bytes(), budget.spilled_bytes);
	assert_int_equal(simgpu_used_bytes(0), budget.held_bytes);
	assert_true(budget.charged_bytes <= variant->cap_bytes);
}

static void
random_use_keeps_data_and_invariants(void **state)
{
	variant = *state;
	const char *chosen = getenv("TEST_SEED");
	seed = variant->seed + (chosen ? 10 * strtoull(chosen, NULL, 10) : 0);
	met = (__typeof__(met)){0};
	budget_init(&budget, CARD_BYTES, variant->cap_bytes);
	pool = pool_create(0, &budget, false);
	assert_null(pool_open_vmm(pool, 0));
	assert_null(pool_allow_spill(pool, SPILL_BYTES, true));
	for (int i = 0; i < STEPS; i++)
		step();
	assert_true(budget.peak_spilled_bytes > SPILL_BYTES / 2);
	assert_true(met.refusals > 0 && met.returns > 0 && met.wake_spills > 0);
	assert_int_equal(met.mended > 0, variant->has_failures);

	for (int i = 0; i < BLOCKS; i++)
		if (models[i].address)
			release(&models[i]);
	pool_wait_for_frees(pool);
	pool_reclaim_step(pool, POOL_WAIT_FOR_TENSORS, &(struct stream_ref){0},
			  &(uint64_t){0});
	trim();
	struct simgpu_objects objects;
	simgpu_count_objects(&objects);
	assert_int_equal(objects.handles + objects.mappings, 0);
	assert_int_equal(budget.charged_bytes + budget.spilled_bytes, 0);
	assert_int_equal(host_memory_taken_bytes(), 0);
	pool_destroy(pool);
}

static int
start_cuda(void **state)
{
	(void)state;
	setenv("SIMGPU_CARDS", CARD, 1);
	return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
	       cuCtxSetCurrent(context) ||
	       cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) ||
	       !driver_load();
}

#define VARIANT(name, ...)                                                     \
	{                                                                      \
		name, random_use_keeps_data_and_invariants, NULL, NULL,        \
			&(struct variant)                                      \
		{                                                              \
			__VA_ARGS__                                            \
		}                                                              \
	}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		VARIANT("a full card", 1, .cap_bytes = CARD_BYTES),
		VARIANT("a cap, with failures", 2, 48 * MIB,
			.has_failures = true),
		VARIANT("paged, with failures", 3, CARD_BYTES, true, true),
	};
	return cmocka_run_group_tests(tests, start_cuda, NULL);
}
