/* Green contexts, usage counts and handles that come back. */
#include "support.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void
the_last_detach_destroys(void)
{
	CUcontext primary = start("1G");
	CUcontext context = new_context();
	CUcontext attached;
	allocate(PAGE);
	FAILS(cuCtxAttach(&attached, 1), INVALID_VALUE);
	OK(cuCtxAttach(&attached, 0));
	assert_ptr_equal(attached, context);
	FAILS(cuCtxDetach(primary), INVALID_CONTEXT);
	OK(cuCtxDetach(context));
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuCtxDetach(context));
	assert_int_equal(simgpu_used_bytes(0), 0);

	OK(cuCtxAttach(&attached, 0));
	assert_ptr_equal(attached, primary);
	OK(cuCtxDetach(primary));
	FAILS(cuCtxDetach(primary), INVALID_CONTEXT);
	assert_ptr_not_equal(new_context(), context);
}

static void
a_handle_can_come_back_with_a_new_id(void)
{
	setenv("SIMGPU_REUSE_CONTEXTS", "1", 1);
	start("1G");
	unsigned long long ids[2];
	CUcontext context = new_context();
	CUdeviceptr block = allocate(PAGE);
	OK(cuCtxGetId(context, &ids[0]));
	OK(cuCtxDestroy(context));
	assert_ptr_equal(new_context(), context);
	OK(cuCtxGetId(context, &ids[1]));
	assert_int_not_equal(ids[0], ids[1]);
	FAILS(cuMemFree(block), INVALID_VALUE);
	assert_ptr_not_equal(new_context(), context);
}

#if CUDA_VERSION >= 12050
struct green {
	CUgreenCtx handle;
	CUcontext context;
	CUstream stream;
};

static struct green
new_green(void)
{
	struct green green;
	CUdevResource whole;
	CUdevResource part;
	CUdevResourceDesc descriptor;
	unsigned count = 1;
	OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
	OK(cuDevSmResourceSplitByCount(&part, &count, &whole, NULL, 0, 15));
	OK(cuDevResourceGenerateDesc(&descriptor, &part, 1));
	FAILS(cuGreenCtxCreate(&green.handle, descriptor, 0, 0), INVALID_VALUE);
	OK(cuGreenCtxCreate(&green.handle, descriptor, 0,
			    CU_GREEN_CTX_DEFAULT_STREAM));
	OK(cuCtxFromGreenCtx(&green.context, green.handle));
	OK(cuGreenCtxStreamCreate(&green.stream, green.handle,
				  CU_STREAM_NON_BLOCKING, 0));
	OK(simgpu_set_pace(green.stream, SIMGPU_HELD));
	return green;
}

static void
multiprocessors_split_into_even_groups(void)
{
	start("1G");
	CUdevResource whole;
	CUdevResource parts[3];
	CUdevResourceDesc descriptor;
	unsigned count;
	OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
	OK(cuDevSmResourceSplitByCount(NULL, &count, &whole, NULL, 0, 1));
	assert_int_equal(count, 27);
	count = 2;
	OK(cuDevSmResourceSplitByCount(parts, &count, &whole, &parts[2], 0, 9));
	assert_int_equal(parts[1].sm.smCount, 10);
	assert_int_equal(parts[2].sm.smCount, 88);
	FAILS(cuDevSmResourceSplitByCount(NULL, &count, parts, NULL, 0, 4),
	      INVALID_RESOURCE_CONFIGURATION);
	OK(cuDevResourceGenerateDesc(&descriptor, parts, 3));
	parts[1] = whole;
	FAILS(cuDevResourceGenerateDesc(&descriptor, parts, 2),
	      INVALID_RESOURCE_CONFIGURATION);
	OK(cuGreenCtxGetDevResource(new_green().handle, &whole,
				    CU_DEV_RESOURCE_TYPE_SM));
	assert_int_equal(whole.sm.smCount, 16);
}

static void
check_stream_queries(bool is_refused)
{
	CUcontext primary = start("1G");
	struct green green = new_green();
	CUcontext context;
	CUgreenCtx handle;
	OK(cuStreamGetCtx_v2(green.stream, &context, &handle));
	assert_ptr_equal(context, primary);
	assert_ptr_equal(handle, green.handle);
	if (is_refused) {
		FAILS(cuStreamGetCtx(green.stream, &context), NOT_SUPPORTED);
	} else {
		OK(cuStreamGetCtx(green.stream, &context));
		assert_ptr_equal(context, green.context);
	}

	OK(cuStreamGetGreenCtx(NULL, &handle));
	assert_null(handle);
	OK(cuCtxSetCurrent(green.context));
	CUstream plain = new_stream(0, SIMGPU_LAZY);
	OK(cuStreamGetGreenCtx(plain, &handle));
	assert_ptr_equal(handle, green.handle);
	OK(cuStreamGetCtx(plain, &context));
	assert_ptr_equal(context, green.context);
	FAILS(cuStreamGetCtx_v2(CU_STREAM_PER_THREAD, &context, &handle),
	      INVALID_HANDLE);
}

static void
the_old_query_refuses_a_green_stream_in_12(void)
{
	setenv("SIMGPU_DRIVER_VERSION", "12090", 1);
	check_stream_queries(true);
}

static void
the_old_query_gives_the_green_context_in_13(void)
{
	check_stream_queries(false);
}

static void
memory_is_the_primary_contexts(void)
{
	CUcontext primary = start("1G");
	struct green green = new_green();
	OK(cuCtxSetCurrent(green.context));
	CUdeviceptr block = allocate(PAGE);
	CUcontext owner;
	OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, block));
	assert_ptr_equal(owner, primary);
	OK(cuMemsetD8Async(block, 7, 1, green.stream));
	FAILS(cuCtxDestroy(green.context), INVALID_CONTEXT);
	OK(cuGreenCtxDestroy(green.handle));
	FAILS(cuCtxSynchronize(), CONTEXT_IS_DESTROYED);
	FAILS(cuStreamDestroy(green.stream), CONTEXT_IS_DESTROYED);
	OK(cuCtxSetCurrent(primary));
	assert_int_equal(peek(block), 7);

	green = new_green();
	OK(cuDevicePrimaryCtxRelease(0));
	assert_int_equal(simgpu_used_bytes(0), PAGE);
	OK(cuGreenCtxDestroy(green.handle));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
the_primary_covers_green_work_but_not_the_reverse(void)
{
	CUcontext primary = start("1G");
	struct green green = new_green();
	CUstream plain = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_HELD);
	CUdeviceptr block = allocate(PAGE);
	CUevent event = record(plain);
	for (int by_event = 0; by_event < 2; by_event++) {
		CUcontext order[] = {green.context, primary};
		for (int i = 0; i < 2; i++) {
			OK(cuMemsetD8Async(block, 1, 1, plain));
			OK(cuMemsetD8Async(block, 1, 1, green.stream));
			OK(cuCtxSetCurrent(order[i]));
			OK(cuCtxRecordEvent(order[i], event));
			OK(by_event ? cuEventSynchronize(event)
				    : cuCtxSynchronize());
			OK(cuStreamQuery(green.stream));
			assert_int_equal(cuStreamQuery(plain),
					 i ? CUDA_SUCCESS
					   : CUDA_ERROR_NOT_READY);
		}
	}

	CUgraph graph;
	OK(cuStreamBeginCapture(plain, CU_STREAM_CAPTURE_MODE_RELAXED));
	OK(cuGreenCtxRecordEvent(green.handle, event));
	OK(cuStreamEndCapture(plain, &graph));
	OK(cuStreamBeginCapture(green.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	FAILS(cuCtxRecordEvent(primary, event), STREAM_CAPTURE_UNSUPPORTED);
}

static void
a_whole_context_can_wait_for_an_event(void)
{
	CUcontext primary = start("1G");
	struct green green = new_green();
	CUstream first = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_HELD);
	CUstream other = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	CUdeviceptr block = allocate(PAGE);
	for (int is_whole = 0; is_whole < 2; is_whole++) {
		OK(cuMemsetD8Async(block, 1, 1, first));
		OK(is_whole ? cuCtxWaitEvent(primary, record(first))
			    : cuGreenCtxWaitEvent(green.handle, record(first)));
		OK(cuMemsetD8Async(block, 2, 1, other));
		assert_int_equal(cuStreamQuery(other),
				 is_whole ? CUDA_ERROR_NOT_READY
					  : CUDA_SUCCESS);
		OK(cuMemsetD8Async(block, 3, 1, green.stream));
		OK(cuStreamSynchronize(green.stream));
		OK(cuStreamQuery(first));
	}
}
#endif

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(the_last_detach_destroys),
		ISOLATED(a_handle_can_come_back_with_a_new_id),
#if CUDA_VERSION >= 12050
		ISOLATED(multiprocessors_split_into_even_groups),
		ISOLATED(the_old_query_refuses_a_green_stream_in_12),
		ISOLATED(the_old_query_gives_the_green_context_in_13),
		ISOLATED(memory_is_the_primary_contexts),
		ISOLATED(the_primary_covers_green_work_but_not_the_reverse),
		ISOLATED(a_whole_context_can_wait_for_an_event),
#endif
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
