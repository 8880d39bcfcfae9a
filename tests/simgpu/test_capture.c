/* Stream capture and graphs. */
#include "support.h"

#include <pthread.h>

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED

static CUstream
begin(CUstreamCaptureMode mode)
{
	CUstream stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	OK(cuStreamBeginCapture(stream, mode));
	return stream;
}

static CUresult
end(CUstream stream)
{
	CUgraph graph;
	CUresult result = cuStreamEndCapture(stream, &graph);
	assert_int_equal(graph != NULL, result == CUDA_SUCCESS);
	return result;
}

static CUgraphExec
instantiate(CUstream stream)
{
	CUgraph graph;
	CUgraphExec executable;
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	OK(cuGraphDestroy(graph));
	return executable;
}

struct attempt {
	CUcontext context;
	CUstreamCaptureMode mode;
	CUresult result;
};

static void *
try_to_allocate(void *argument)
{
	struct attempt *attempt = argument;
	CUdeviceptr address;
	OK(cuCtxSetCurrent(attempt->context));
	OK(cuThreadExchangeStreamCaptureMode(&attempt->mode));
	attempt->result = cuMemAlloc(&address, 1);
	OK(cuThreadExchangeStreamCaptureMode(&attempt->mode));
	return NULL;
}

static void
unsafe_calls_depend_on_mode_and_thread(void)
{
	static const struct {
		CUstreamCaptureMode capture;
		CUstreamCaptureMode thread;
		bool same_thread;
		bool allowed;
	} cases[] = {
		{GLOBAL, GLOBAL, true, false}, {GLOBAL, GLOBAL, false, false},
		{GLOBAL, LOCAL, true, false},  {GLOBAL, LOCAL, false, true},
		{GLOBAL, RELAXED, true, true}, {GLOBAL, RELAXED, false, true},
		{LOCAL, GLOBAL, true, false},  {LOCAL, GLOBAL, false, true},
		{RELAXED, GLOBAL, true, true}, {RELAXED, GLOBAL, false, true},
	};
	CUcontext context = start("1G");
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		CUstream stream = begin(cases[i].capture);
		struct attempt attempt = {context, cases[i].thread, 0};
		pthread_t thread;
		if (cases[i].same_thread) {
			try_to_allocate(&attempt);
		} else {
			OK(pthread_create(&thread, NULL, try_to_allocate,
					  &attempt));
			OK(pthread_join(thread, NULL));
		}
		if (cases[i].allowed) {
			OK(attempt.result);
			OK(end(stream));
		} else {
			FAILS(attempt.result, STREAM_CAPTURE_UNSUPPORTED);
			FAILS(end(stream), STREAM_CAPTURE_INVALIDATED);
		}
	}
}

static void
a_capture_may_map_but_not_unmap(void)
{
	start("1G");
	CUstream stream = begin(GLOBAL);
	CUdeviceptr page = reserve(PAGE);
	OK(cuMemRelease(create(PAGE)));
	map(page, PAGE, create(PAGE));
	OK(end(stream));

	stream = begin(GLOBAL);
	FAILS(cuMemUnmap(page, PAGE), STREAM_CAPTURE_UNSUPPORTED);
	FAILS(end(stream), STREAM_CAPTURE_INVALIDATED);
}

static void
waits_and_fences_ruin_even_a_relaxed_capture(void)
{
	CUcontext context = start("1G");
	CUevent event = record(NULL);
	for (int way = 0; way < 5; way++) {
		CUstream stream = begin(RELAXED);
		if (way == 0)
			FAILS(cuStreamQuery(stream),
			      STREAM_CAPTURE_UNSUPPORTED);
		else if (way == 1)
			FAILS(cuStreamSynchronize(stream),
			      STREAM_CAPTURE_UNSUPPORTED);
		else if (way == 2)
			FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
		else if (way == 3)
			FAILS(cuCtxRecordEvent(context, event),
			      STREAM_CAPTURE_UNSUPPORTED);
		else
			FAILS(cuEventQuery(record(stream)), CAPTURED_EVENT);
		FAILS(end(stream), STREAM_CAPTURE_INVALIDATED);
	}
}

static void
a_blocking_capture_bars_the_legacy_stream(void)
{
	start("1G");
	CUdeviceptr block = allocate(1);
	CUstream stream = new_stream(0, SIMGPU_LAZY);
	CUstreamCaptureStatus status;
	FAILS(cuStreamBeginCapture(NULL, GLOBAL), STREAM_CAPTURE_UNSUPPORTED);
	OK(cuStreamBeginCapture(stream, GLOBAL));
	FAILS(cuStreamIsCapturing(NULL, &status), STREAM_CAPTURE_IMPLICIT);
	OK(cuStreamIsCapturing(stream, &status));
	assert_int_equal(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
	FAILS(cuMemsetD8(block, 0, 1), STREAM_CAPTURE_IMPLICIT);
	FAILS(cuMemsetD8Async(block, 0, 1, stream), STREAM_CAPTURE_INVALIDATED);
	FAILS(end(stream), STREAM_CAPTURE_INVALIDATED);
}

static void
forks_must_be_joined(void)
{
	start("1G");
	CUdeviceptr block = allocate(1);
	CUstream side = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	for (int joined = 0; joined < 2; joined++) {
		CUstream stream = begin(GLOBAL);
		OK(cuStreamWaitEvent(side, record(stream), 0));
		OK(cuMemsetD8Async(block, 1, 1, side));
		if (joined)
			OK(cuStreamWaitEvent(stream, record(side), 0));
		assert_int_equal(end(stream),
				 joined ? CUDA_SUCCESS
					: CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
	}
	CUevent outside = record(side);
	FAILS(cuStreamWaitEvent(begin(GLOBAL), outside, 0),
	      STREAM_CAPTURE_ISOLATION);
}

static void
a_graph_replays_with_its_own_memory(void)
{
	start("1G");
	CUdeviceptr result = allocate(1);
	OK(cuMemcpyHtoD(result, "a", 1));
	CUstream stream = begin(GLOBAL);
	CUdeviceptr scratch;
	OK(cuMemAllocAsync(&scratch, 8 * MIB, stream));
	OK(cuMemsetD8Async(scratch, 'b', 1, stream));
	OK(cuMemcpyDtoDAsync(result, scratch, 1, stream));
	OK(cuMemFreeAsync(scratch, stream));
	FAILS(cuMemFreeAsync(result, stream), INVALID_VALUE);
	CUgraphExec executable = instantiate(stream);
	OK(cuCtxSynchronize());
	assert_int_equal(peek(result), 'a');
	assert_int_equal(simgpu_used_bytes(0), PAGE);

	OK(cuGraphLaunch(executable, stream));
	OK(cuGraphLaunch(executable, stream));
	OK(cuStreamSynchronize(stream));
	assert_int_equal(peek(result), 'b');
	cuuint64_t reserved;
	OK(cuDeviceGetGraphMemAttribute(
		0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved));
	assert_int_equal(reserved, 8 * MIB);
	assert_int_equal(simgpu_used_bytes(0), PAGE + 8 * MIB);
	OK(cuDeviceGraphMemTrim(0));
	assert_int_equal(simgpu_used_bytes(0), PAGE);

	watch_stderr();
	CUresult stale = cuMemcpyDtoH(&reserved, scratch, 1);
	assert_stderr_has("is not allocated");
	FAILS(stale, ILLEGAL_ADDRESS);
}

static void
an_allocation_node_lives_until_freed(void)
{
	start("8M");
	CUgraph graph;
	CUgraphNode node;
	CUgraphExec executable;
	CUDA_MEM_ALLOC_NODE_PARAMS request = {
		.poolProps.location = properties_for(0).location,
		.bytesize = 8 * MIB,
	};
	OK(cuGraphCreate(&graph, 0));
	OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &request));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	CUdeviceptr obstacle = allocate(1);
	FAILS(cuGraphUpload(executable, NULL), OUT_OF_MEMORY);
	FAILS(cuGraphLaunch(executable, NULL), OUT_OF_MEMORY);
	OK(cuMemFree(obstacle));
	OK(cuGraphLaunch(executable, NULL));
	FAILS(cuGraphLaunch(executable, NULL), INVALID_VALUE);
	OK(cuGraphExecDestroy(executable));
	OK(cuGraphDestroy(graph));
	OK(cuMemsetD8(request.dptr, 4, 1));
	assert_int_equal(peek(request.dptr), 4);
	OK(cuMemFree(request.dptr));
	OK(cuDeviceGraphMemTrim(0));
	assert_int_equal(simgpu_used_bytes(0), 0);
}

static void
a_reset_ends_a_capture(void)
{
	start("1G");
	CUstream stream = begin(GLOBAL);
	OK(cuDevicePrimaryCtxReset(0));
	enter(0);
	allocate(1);
	CUgraph graph;
	FAILS(cuStreamEndCapture(stream, &graph), INVALID_HANDLE);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(unsafe_calls_depend_on_mode_and_thread),
		ISOLATED(a_capture_may_map_but_not_unmap),
		ISOLATED(waits_and_fences_ruin_even_a_relaxed_capture),
		ISOLATED(a_blocking_capture_bars_the_legacy_stream),
		ISOLATED(forks_must_be_joined),
		ISOLATED(a_graph_replays_with_its_own_memory),
		ISOLATED(an_allocation_node_lives_until_freed),
		ISOLATED(a_reset_ends_a_capture),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
