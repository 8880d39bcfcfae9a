/* When queued work runs, and the driver's stream-ordered pools. */
#include "support.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define FREE_RUNNING CU_STREAM_NON_BLOCKING

static void
work_runs_only_at_its_pace(void)
{
	start("1G");
	CUdeviceptr block = allocate(1);
	CUstream lazy = new_stream(FREE_RUNNING, SIMGPU_LAZY);
	CUstream held = new_stream(FREE_RUNNING, SIMGPU_HELD);
	OK(cuMemsetD8(block, 1, 1));
	OK(cuMemsetD8Async(block, 2, 1, lazy));
	OK(cuMemsetD8Async(block, 3, 1, held));
	assert_int_equal(peek(block), 1);
	OK(cuStreamQuery(lazy));
	FAILS(cuStreamQuery(held), NOT_READY);
	assert_int_equal(peek(block), 2);
	OK(cuStreamSynchronize(held));
	assert_int_equal(peek(block), 3);
}

static void
a_wait_runs_only_what_it_depends_on(void)
{
	start("1G");
	CUdeviceptr block = allocate(2);
	CUstream first = new_stream(FREE_RUNNING, SIMGPU_HELD);
	CUstream second = new_stream(FREE_RUNNING, SIMGPU_LAZY);
	OK(cuMemsetD8Async(block, 1, 1, first));
	CUevent event = record(first);
	OK(cuMemsetD8Async(block, 2, 1, first));
	OK(cuStreamWaitEvent(second, event, 0));
	OK(cuEventDestroy(event));
	OK(cuMemcpyDtoDAsync(block + 1, block, 1, second));
	FAILS(cuStreamQuery(second), NOT_READY);
	OK(cuStreamSynchronize(second));
	assert_int_equal(peek(block + 1), 1);
	assert_int_equal(peek(block), 1);
	OK(cuStreamDestroy(first));
	OK(cuCtxSynchronize());
	assert_int_equal(peek(block), 2);
}

static void
the_legacy_stream_orders_blocking_streams(void)
{
	start("1G");
	CUdeviceptr block = allocate(2);
	CUstream blocking = new_stream(0, SIMGPU_HELD);
	OK(cuMemsetD8Async(block, 1, 1, blocking));
	FAILS(cuStreamQuery(NULL), NOT_READY);
	assert_int_equal(peek(block), 1);
	unsigned char byte = 0;
	OK(cuMemsetD8(block, 2, 1));
	OK(cuMemcpyDtoHAsync(&byte, block, 1, blocking));
	assert_int_equal(byte, 0);
	OK(cuStreamSynchronize(blocking));
	assert_int_equal(byte, 2);
}

static void
a_pageable_source_is_read_at_once(void)
{
	start("1G");
	CUdeviceptr block = allocate(2);
	char pageable = 1;
	char *pinned;
	OK(cuMemAllocHost((void **)&pinned, 1));
	*pinned = 1;
	OK(cuMemcpyHtoDAsync(block, &pageable, 1, NULL));
	OK(cuMemcpyHtoDAsync(block + 1, pinned, 1, NULL));
	pageable = 2;
	*pinned = pageable;
	assert_int_equal(peek(block), 1);
	assert_int_equal(peek(block + 1), 2);
}

static void
a_fence_and_a_free_cover_one_context(void)
{
	CUcontext context = start("1G,1G");
	CUdeviceptr block = allocate(PAGE);
	CUstream stream = new_stream(FREE_RUNNING, SIMGPU_HELD);
	CUevent fence = record(NULL);
	OK(cuMemsetD8Async(block, 1, 1, stream));
	OK(cuCtxRecordEvent(context, fence));
	FAILS(cuEventQuery(fence), NOT_READY);
	enter(1);
	CUstream other = new_stream(0, SIMGPU_HELD);
	OK(cuMemsetD8Async(allocate(1), 1, 1, other));
	FAILS(cuEventRecord(fence, other), INVALID_HANDLE);
	OK(cuMemFree(block));
	OK(cuEventQuery(fence));
	FAILS(cuStreamQuery(other), NOT_READY);
}

static atomic_bool wait_ended;
static atomic_bool wait_began;

static void
note_wait(void *unused)
{
	(void)unused;
	wait_began = true;
}

static void *
synchronize(void *stream)
{
	OK(cuStreamSynchronize(stream));
	wait_ended = true;
	return NULL;
}

static void
a_stalled_wait_blocks_nobody_else(void)
{
	start("1G");
	CUstream stalled = new_stream(FREE_RUNNING, SIMGPU_STALLED);
	CUstream front = new_stream(FREE_RUNNING, SIMGPU_LAZY);
	OK(cuMemsetD8Async(allocate(1), 1, 1, stalled));
	OK(cuLaunchHostFunc(front, note_wait, NULL));
	OK(cuStreamWaitEvent(front, record(stalled), 0));
	pthread_t thread;
	OK(pthread_create(&thread, NULL, synchronize, front));
	while (!wait_began)
		sched_yield();
	for (int i = 0; i < 1000; i++) {
		peek(allocate(1));
		sched_yield();
	}
	assert_false(wait_ended);
	OK(simgpu_set_pace(stalled, SIMGPU_LAZY));
	OK(pthread_join(thread, NULL));
	assert_true(wait_ended);
}

static void
call_driver(void *result)
{
	*(CUresult *)result = cuCtxSynchronize();
}

static void
host_functions_may_not_call_the_driver(void)
{
	start("1G");
	CUresult result = CUDA_SUCCESS;
	OK(cuLaunchHostFunc(NULL, call_driver, &result));
	OK(cuCtxSynchronize());
	FAILS(result, NOT_PERMITTED);
}

static void *
churn(void *context)
{
	CUstream own = CU_STREAM_PER_THREAD;
	OK(cuCtxSetCurrent(context));
	for (unsigned round = 0; round < 3000; round++) {
		CUdeviceptr block;
		unsigned seen;
		OK(cuMemAllocAsync(&block, 4096, own));
		OK(cuMemsetD32Async(block, round, 1024, own));
		OK(cuLaunchHostFunc(own, note_wait, NULL));
		OK(cuMemcpyDtoHAsync(&seen, block, 4, own));
		OK(cuMemFreeAsync(block, own));
		OK(round % 7 ? cuStreamSynchronize(own) : cuCtxSynchronize());
		assert_int_equal(seen, round);
	}
	return NULL;
}

static void
threads_share_a_context(void)
{
	CUcontext context = start("1G");
	pthread_t threads[4];
	for (int i = 0; i < 4; i++)
		OK(pthread_create(&threads[i], NULL, churn, context));
	for (int i = 0; i < 4; i++)
		OK(pthread_join(threads[i], NULL));
	OK(cuCtxSynchronize());
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static CUdeviceptr
allocate_on(CUstream stream, size_t size)
{
	CUdeviceptr address;
	OK(cuMemAllocAsync(&address, size, stream));
	return address;
}

static void
a_pool_reuses_in_stream_order(void)
{
	start("64M");
	CUstream first = new_stream(FREE_RUNNING, SIMGPU_HELD);
	CUstream second = new_stream(FREE_RUNNING, SIMGPU_LAZY);
	CUdeviceptr block = allocate_on(first, 32 * MIB);
	OK(cuMemsetD8Async(block, 1, 1, first));
	OK(cuMemFreeAsync(block, first));
	assert_int_equal(allocate_on(first, 32 * MIB), block);
	OK(cuMemFreeAsync(block, first));
	assert_int_not_equal(allocate_on(second, 32 * MIB), block);

	/* With the card full, it is reused behind a dependency. */
	assert_int_equal(allocate_on(second, 32 * MIB), block);
	OK(cuMemsetD8Async(block, 2, 1, second));
	FAILS(cuStreamQuery(second), NOT_READY);
	OK(cuStreamSynchronize(second));
	OK(cuStreamQuery(first));
	assert_int_equal(peek(block), 2);
	FAILS(cuMemAllocAsync(&block, 1, second), OUT_OF_MEMORY);
}

static uint64_t
figure(CUmemoryPool pool, CUmemPool_attribute attribute)
{
	cuuint64_t value;
	OK(cuMemPoolGetAttribute(pool, attribute, &value));
	return value;
}

static void
a_pool_keeps_up_to_its_threshold(void)
{
	start("1G");
	CUmemoryPool pool;
	OK(cuDeviceGetDefaultMemPool(&pool, 0));
	FAILS(cuMemPoolDestroy(pool), INVALID_VALUE);
	OK(cuMemFreeAsync(allocate_on(NULL, 1000), NULL));
	assert_int_equal(simgpu_used_bytes(0), 32 * MIB);
	OK(cuStreamSynchronize(NULL));
	assert_int_equal(simgpu_used_bytes(0), 0);

	cuuint64_t value = UINT64_MAX;
	OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
				 &value));
	OK(cuMemFreeAsync(allocate_on(NULL, 40 * MIB), NULL));
	OK(cuCtxSynchronize());
	assert_int_equal(figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
			 64 * MIB);
	assert_int_equal(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 40 * MIB);
	value = 0;
	OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &value));
	assert_int_equal(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 0);
	OK(cuMemPoolTrimTo(pool, MIB));
	assert_int_equal(simgpu_used_bytes(0), 64 * MIB);
	OK(cuMemPoolTrimTo(pool, 0));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
a_destroyed_pool_outlives_its_blocks(void)
{
	start("1G");
	CUmemPoolProps properties = {
		.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = properties_for(0).location,
	};
	CUmemoryPool pool;
	OK(cuMemPoolCreate(&pool, &properties));
	OK(cuDeviceSetMemPool(0, pool));
	CUdeviceptr block = allocate_on(NULL, 1);
	OK(cuMemPoolDestroy(pool));
	FAILS(cuMemPoolTrimTo(pool, 0), INVALID_VALUE);
	OK(cuMemsetD8(block, 1, 1));
	OK(cuMemFreeAsync(block, NULL));
	assert_int_equal(simgpu_used_bytes(0), 32 * MIB);
	OK(cuStreamQuery(NULL));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
a_plain_block_can_be_freed_in_order(void)
{
	start("1G");
	CUdeviceptr block = allocate(PAGE);
	OK(cuMemsetD8(block, 1, 1));
	OK(cuMemFreeAsync(block, NULL));
	FAILS(cuMemFree(block), INVALID_VALUE);
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuCtxSynchronize());
	assert_int_equal(simgpu_used_bytes(0), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(work_runs_only_at_its_pace),
		ISOLATED(a_wait_runs_only_what_it_depends_on),
		ISOLATED(the_legacy_stream_orders_blocking_streams),
		ISOLATED(a_pageable_source_is_read_at_once),
		ISOLATED(a_fence_and_a_free_cover_one_context),
		ISOLATED(a_stalled_wait_blocks_nobody_else),
		ISOLATED(host_functions_may_not_call_the_driver),
		ISOLATED(threads_share_a_context),
		ISOLATED(a_pool_reuses_in_stream_order),
		ISOLATED(a_pool_keeps_up_to_its_threshold),
		ISOLATED(a_destroyed_pool_outlives_its_blocks),
		ISOLATED(a_plain_block_can_be_freed_in_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
