/*
 * Stream-ordered calls on default settings, which the driver serves and we only
 * count. The linker sends the library's locks and mallocs through this file.
 */
#include "unit.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/config.h"
#include "device/mempools.h"
#include "device/setup.h"
#include "log/log.h"
#include "routes/routes.h"
#include "simgpu/simgpu.h"

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)
#define BLOCK_COUNT 1000

static char folder[] = "/tmp/vrampool-counting-XXXXXX";
static struct driver simulated;
static CUcontext context;
static struct device *device;
static CUstream stream;

static _Thread_local struct costs {
	int mutexes;
	int pool_locks; /* Only a build with assertions shows these. */
	int mallocs;
} costs;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses the names. */
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
void *__real_malloc(size_t size_bytes);
void *__wrap_malloc(size_t size_bytes);

int
__wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	costs.mutexes++;
	return __real_pthread_mutex_lock(mutex);
}

void *
__wrap_malloc(size_t size_bytes)
{
	costs.mallocs++;
	return __real_malloc(size_bytes);
}

#if HAS_ASSERTIONS
void __real_lock_track(enum lock_rank rank, int change);
void __wrap_lock_track(enum lock_rank rank, int change);

void
__wrap_lock_track(enum lock_rank rank, int change)
{
	costs.pool_locks += rank == LOCK_POOL && change > 0;
	__real_lock_track(rank, change);
}
#endif
/* NOLINTEND(bugprone-reserved-identifier) */

static struct counters
read_counters(void)
{
	struct pool_stats stats;
	pool_sample_stats(device->pool, false, &stats);
	return stats.counters;
}

static struct mempool *
current_mempool(void)
{
	struct mempool *mempool;
	OK(mempool_find(NULL, 0, &mempool));
	return mempool;
}

static CUmemoryPool
new_pool(void)
{
	CUmemPoolProps properties = {
		.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
	CUmemoryPool pool;
	OK(route_mempool_create(&pool, &properties));
	return pool;
}

static CUresult
take(CUdeviceptr *address, uint64_t size_bytes, CUmemoryPool pool, CUstream on)
{
	return pool ? route_mem_alloc_from_pool(address, size_bytes, pool, on)
		    : route_mem_alloc_async(address, size_bytes, on);
}

static void
assert_one_lock(bool is_warm)
{
	struct costs paid = costs;
	costs = (struct costs){0};
	if (!is_warm)
		return;
	assert_int_equal(paid.mutexes, 0);
	assert_int_equal(paid.pool_locks, HAS_ASSERTIONS);
	assert_int_equal(paid.mallocs, 0);
}

static void
assert_warm_calls_take_one_lock(CUmemoryPool pool, CUstream on)
{
	static CUdeviceptr blocks[BLOCK_COUNT];
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < BLOCK_COUNT; i++) {
			OK(take(&blocks[i], 64 * KIB, pool, on));
			assert_one_lock(round > 0);
		}
		for (int i = 0; i < BLOCK_COUNT; i++) {
			OK(route_mem_free_async(blocks[i], on));
			assert_one_lock(round > 0);
		}
	}
}

static void
a_warm_call_takes_one_lock_and_no_host_memory(void **state)
{
	(void)state;
	CUmemoryPool default_pool;
	OK(cuDeviceGetDefaultMemPool(&default_pool, 0));
	CUmemoryPool own_pool = new_pool();
	assert_warm_calls_take_one_lock(NULL, stream);
	assert_warm_calls_take_one_lock(NULL, CU_STREAM_LEGACY);
	assert_warm_calls_take_one_lock(default_pool, stream);
	assert_warm_calls_take_one_lock(own_pool, stream);
	OK(route_mempool_destroy(own_pool));
}

static void
so_does_one_under_a_full_cap(void **state)
{
	(void)state;
	device->budget.cap_bytes = device->budget.overhead_bytes + 64 * MIB;
	assert_warm_calls_take_one_lock(NULL, stream);
	assert_int_equal(budget_available_bytes(&device->budget), 0);
}

static void
a_refused_free_changes_no_count(void **state)
{
	(void)state;
	CUdeviceptr block;
	OK(take(&block, MIB, NULL, stream));
	struct counters before = read_counters();
	simgpu_fail_call("cuMemFreeAsync", 1, CUDA_ERROR_UNKNOWN);
	assert_int_equal(route_mem_free_async(block, stream),
			 CUDA_ERROR_UNKNOWN);
	struct counters after = read_counters();
	assert_memory_equal(&before, &after, sizeof(before));
	OK(route_mem_free_async(block, stream));
}

static CUdeviceptr reused;

/* As another thread may, before the freeing one goes on. */
static CUresult
free_and_take_again(CUdeviceptr address, CUstream on)
{
	OK(simulated.mem_free_async(address, on));
	return take(&reused, 2 * MIB, NULL, on);
}

static void
an_address_may_be_reused_during_its_free(void **state)
{
	(void)state;
	CUdeviceptr block;
	OK(take(&block, MIB, NULL, stream));
	driver.mem_free_async = free_and_take_again;
	OK(route_mem_free_async(block, stream));
	driver = simulated;
	assert_int_equal(reused, block);
	assert_int_equal(read_counters().total.live_bytes, 2 * MIB);
	OK(route_mem_free_async(reused, stream));
}

static void
an_unseen_free_is_counted_when_its_address_returns(void **state)
{
	(void)state;
	CUdeviceptr block;
	OK(take(&block, MIB, NULL, stream));
	OK(cuMemFreeAsync(block, stream));
	OK(take(&reused, 2 * MIB, NULL, stream));
	assert_int_equal(reused, block);
	assert_int_equal(read_counters().total.live_bytes, 2 * MIB);
	OK(route_mem_free_async(reused, stream));
}

static void
growth_is_charged_although_nothing_was_reserved(void **state)
{
	(void)state;
	/* 24 MiB are free in the driver's first step, but not in one piece. */
	CUdeviceptr blocks[3];
	OK(take(&blocks[0], 12 * MIB, NULL, stream));
	OK(take(&blocks[1], 8 * MIB, NULL, stream));
	OK(route_mem_free_async(blocks[0], stream));
	OK(take(&blocks[2], 20 * MIB, NULL, stream));
	assert_int_equal(device->budget.charged_bytes, 64 * MIB);
	OK(route_mem_free_async(blocks[1], stream));
	OK(route_mem_free_async(blocks[2], stream));
}

static bool could_skip_commit;

/* The refresh hears of an empty pool, which then grows back to its charge. */
static CUresult
answer_and_grow(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
	driver = simulated;
	OK(simulated.mempool_attribute(pool, attribute, value));
	OK(cuMemAllocAsync(&reused, MIB, stream));
	could_skip_commit = mempool_is_unchanged(current_mempool());
	return CUDA_SUCCESS;
}

static void
a_refresh_with_an_old_answer_is_not_trusted(void **state)
{
	(void)state;
	CUdeviceptr block;
	OK(take(&block, MIB, NULL, stream));
	OK(route_mem_free_async(block, stream));
	assert_true(mempool_is_unchanged(current_mempool()));
	OK(cuStreamSynchronize(stream));
	could_skip_commit = true;
	driver.mempool_attribute = answer_and_grow;
	mempool_refresh(device);
	assert_false(could_skip_commit);
	OK(cuMemFreeAsync(reused, stream));
}

static void
a_destroyed_pool_is_charged_until_its_last_free(void **state)
{
	(void)state;
	for (int round = 0; round < 2; round++) {
		CUmemoryPool pool = new_pool();
		CUdeviceptr block;
		OK(take(&block, MIB, pool, stream));
		OK(route_mempool_destroy(pool));
		mempool_refresh(device);
		assert_int_equal(device->budget.charged_bytes, 32 * MIB);
		OK(route_mem_free_async(block, stream));
	}
}

#define THREAD_COUNT 4
#define THREAD_PAIRS 20000

static atomic_int failure_count;

static void *
make_pairs(void *first_seed)
{
	uint64_t seed = (uintptr_t)first_seed;
	CUstream own = NULL;
	failure_count += cuCtxSetCurrent(context) ||
			 cuStreamCreate(&own, CU_STREAM_NON_BLOCKING);
	for (int i = 0; i < THREAD_PAIRS; i++) {
		CUdeviceptr block;
		uint64_t size_bytes = 1 + random_below(&seed, 16 * MIB);
		failure_count += take(&block, size_bytes, NULL, own) ||
				 route_mem_free_async(block, own);
		/* The driver trims its pool at a wait. */
		if (random_below(&seed, 64) == 0)
			failure_count += cuStreamSynchronize(own) != 0;
		if (random_below(&seed, 64) == 0)
			mempool_refresh(device);
	}
	return NULL;
}

static void
threads_that_share_addresses_are_counted_exactly(void **state)
{
	(void)state;
	uint64_t before = read_counters().frees;
	pthread_t threads[THREAD_COUNT];
	for (uintptr_t i = 0; i < THREAD_COUNT; i++)
		assert_false(pthread_create(&threads[i], NULL, make_pairs,
					    (void *)i));
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(failure_count, 0);
	assert_int_equal(read_counters().frees - before,
			 THREAD_COUNT * THREAD_PAIRS);
}

/* Every test frees all that it took, so nothing may be left in the books. */
static int
check_books(void **state)
{
	(void)state;
	driver = simulated;
	device->budget.cap_bytes = device->budget.total_bytes;
	OK(cuCtxSynchronize());
	mempool_refresh(device);
	struct counters counters = read_counters();
	assert_int_equal(counters.total.live_bytes, 0);
	assert_int_equal(counters.total.allocations, counters.frees);
	assert_int_equal(counters.routes[ROUTE_ORDERED].live_blocks, 0);
	assert_int_equal(device->budget.charged_bytes, 0);
	assert_int_equal(current_mempool()->used_bytes, 0);
	assert_int_equal(device->unclaimed_record_count,
			 device->unpooled_records.spare_count);
	return 0;
}

static int
start(void **state)
{
	(void)state;
	static struct identity identity;
	setenv("SIMGPU_CARDS", "1G", 1);
	if (!mkdtemp(folder) || cuInit(0) || !driver_load())
		return -1;
	simulated = driver;
	options_set_defaults(&settings);
	snprintf(settings.state_dir, sizeof(settings.state_dir), "%s", folder);
	snprintf(settings.log, sizeof(settings.log), "%s/log.jsonl", folder);
	log_open(&identity);
	return cuDevicePrimaryCtxRetain(&context, 0) ||
	       cuCtxSetCurrent(context) || device_get(0, &device) ||
	       cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
}

static int
stop(void **state)
{
	(void)state;
	return remove_folder(folder);
}

#define TEST(name) cmocka_unit_test_teardown(name, check_books)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_warm_call_takes_one_lock_and_no_host_memory),
		TEST(so_does_one_under_a_full_cap),
		TEST(a_refused_free_changes_no_count),
		TEST(an_address_may_be_reused_during_its_free),
		TEST(an_unseen_free_is_counted_when_its_address_returns),
		TEST(growth_is_charged_although_nothing_was_reserved),
		TEST(a_refresh_with_an_old_answer_is_not_trusted),
		TEST(a_destroyed_pool_is_charged_until_its_last_free),
		TEST(threads_that_share_addresses_are_counted_exactly),
	};
	return cmocka_run_group_tests(tests, start, stop);
}
