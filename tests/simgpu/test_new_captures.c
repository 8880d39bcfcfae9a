/* The capture calls that came after CUDA 13.0, and so are looked up by name. */
#include "support.h"

#include <dlfcn.h>

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL

typedef CUresult (*callback)(void *, CUgraphNode, const CUgraphNodeParams *,
			     const CUgraphNodeParams *, unsigned);

static CUstream stream;
static CUdeviceptr block;
static CUgraph graph;

static CUresult
recapture(callback on_change, void *argument)
{
	CUresult (*begin)(CUstream, CUstreamCaptureMode, CUgraph, callback,
			  void *) =
		dlsym(RTLD_DEFAULT, "cuStreamBeginRecaptureToGraph");
	return begin(stream, GLOBAL, graph, on_change, argument);
}

static CUdeviceptr
queue_work(unsigned char value)
{
	CUdeviceptr scratch;
	OK(cuMemAllocAsync(&scratch, PAGE, stream));
	OK(cuMemFreeAsync(scratch, stream));
	OK(cuMemsetD8Async(block, value, 1, stream));
	return scratch;
}

static CUdeviceptr
capture_once(const char *version)
{
	setenv("SIMGPU_DRIVER_VERSION", version, 1);
	start("1G");
	stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_LAZY);
	block = allocate(1);
	OK(cuStreamBeginCapture(stream, GLOBAL));
	CUdeviceptr scratch = queue_work(1);
	OK(cuStreamEndCapture(stream, &graph));
	return scratch;
}

static CUresult
allow_once(void *count, CUgraphNode node, const CUgraphNodeParams *before,
	   const CUgraphNodeParams *after, unsigned status)
{
	assert_non_null(node);
	assert_int_equal(before->type, CU_GRAPH_NODE_TYPE_MEMSET);
	assert_int_equal(after->type, CU_GRAPH_NODE_TYPE_MEMSET);
	assert_int_equal(status, 0);
	return ++*(int *)count == 1 ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

static void
a_recapture_updates_the_nodes(void)
{
	CUdeviceptr scratch = capture_once("13030");
	int count = 0;
	for (unsigned char value = 1; value <= 2; value++) {
		OK(recapture(allow_once, &count));
		assert_int_equal(queue_work(value), scratch);
		OK(cuStreamEndCapture(stream, &graph));
		assert_int_equal(count, value - 1);
	}
	CUgraphExec executable;
	OK(cuGraphInstantiate(&executable, graph, 0));
	OK(cuGraphLaunch(executable, NULL));
	assert_int_equal(peek(block), 2);

	OK(recapture(allow_once, &count));
	queue_work(3);
	FAILS(cuStreamEndCapture(stream, NULL), STREAM_CAPTURE_INVALIDATED);
}

static void
a_recapture_fails_as_a_capture_does_or_by_its_shape(void)
{
	capture_once("13030");
	OK(recapture(NULL, NULL));
	queue_work(1);
	FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
	FAILS(cuStreamEndCapture(stream, NULL), STREAM_CAPTURE_INVALIDATED);

	OK(recapture(NULL, NULL));
	FAILS(cuStreamEndCapture(stream, NULL), STREAM_CAPTURE_INVALIDATED);

	OK(recapture(NULL, NULL));
	queue_work(1);
	OK(cuMemsetD8Async(block, 1, 1, stream));
	FAILS(cuStreamEndCapture(stream, NULL), STREAM_CAPTURE_INVALIDATED);
}

static void
an_older_driver_has_no_recapture(void)
{
	capture_once("13020");
	FAILS(recapture(NULL, NULL), NOT_SUPPORTED);
}

#if CUDA_VERSION >= 12050
static void
a_graphics_capture_needs_a_graphics_context(void)
{
	capture_once("13010");
	CUresult (*begin)(CUstream, void *) =
		dlsym(RTLD_DEFAULT, "cuStreamBeginCaptureToCig");
	CUresult (*end)(CUstream) =
		dlsym(RTLD_DEFAULT, "cuStreamEndCaptureToCig");
	CUctxCigParam client = {0};
	FAILS(begin(stream, &client), INVALID_CONTEXT);

	CUcontext context;
	OK(cuCtxCreate_v4(&context, &(CUctxCreateParams){.cigParams = &client},
			  0, 0));
	stream = new_stream(CU_STREAM_NON_BLOCKING, SIMGPU_HELD);
	FAILS(end(stream), INVALID_VALUE);
	OK(begin(stream, &client));
	OK(cuMemsetD8Async(allocate(1), 1, 1, stream));
	OK(end(stream));
	OK(cuStreamQuery(stream));

	OK(begin(stream, &client));
	FAILS(cuMemAllocAsync(&block, 1, stream), STREAM_CAPTURE_UNSUPPORTED);
	FAILS(end(stream), STREAM_CAPTURE_INVALIDATED);
}
#endif

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(a_recapture_updates_the_nodes),
		ISOLATED(a_recapture_fails_as_a_capture_does_or_by_its_shape),
		ISOLATED(an_older_driver_has_no_recapture),
#if CUDA_VERSION >= 12050
		ISOLATED(a_graphics_capture_needs_a_graphics_context),
#endif
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
