/* The hooks that watch contexts, streams, captures and peers. */
#include "routes/context.h"
#include "intercept/hooks.h"

DEFINE_HOOK(hook_peer_enable, CUcontext peer, unsigned flags)
{
	DISPATCH(lifecycle_enable_peer(peer, flags),
		 driver.peer_enable(peer, flags));
}

DEFINE_HOOK(hook_primary_retain, CUcontext *context, CUdevice ordinal)
{
	DISPATCH(lifecycle_retain_primary(context, ordinal),
		 driver.primary_retain(context, ordinal));
}

DEFINE_HOOK(hook_primary_release_v1, CUdevice ordinal)
{
	DISPATCH(lifecycle_end_primary(ordinal, driver.primary_release_v1,
				       false),
		 driver.primary_release_v1(ordinal));
}

DEFINE_HOOK(hook_primary_release, CUdevice ordinal)
{
	DISPATCH(lifecycle_end_primary(ordinal, driver.primary_release, false),
		 driver.primary_release(ordinal));
}

DEFINE_HOOK(hook_primary_reset_v1, CUdevice ordinal)
{
	DISPATCH(lifecycle_end_primary(ordinal, driver.primary_reset_v1, true),
		 driver.primary_reset_v1(ordinal));
}

DEFINE_HOOK(hook_primary_reset, CUdevice ordinal)
{
	DISPATCH(lifecycle_end_primary(ordinal, driver.primary_reset, true),
		 driver.primary_reset(ordinal));
}

DEFINE_HOOK(hook_context_destroy, CUcontext context)
{
	DISPATCH(lifecycle_destroy_context(context),
		 driver.context_destroy(context));
}

DEFINE_HOOK(hook_stream_destroy, CUstream stream)
{
	DISPATCH(lifecycle_destroy_stream(stream),
		 driver.stream_destroy(stream));
}

struct capture_begin_v1_call {
	CUstream stream;
};

static CUresult
run_capture_begin_v1(void *argument)
{
	struct capture_begin_v1_call *call = argument;
	return driver.capture_begin_v1(call->stream);
}

DEFINE_HOOK(hook_capture_begin_v1, CUstream stream)
{
	struct capture_begin_v1_call call = {stream};
	DISPATCH(lifecycle_begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL,
					 run_capture_begin_v1, &call),
		 driver.capture_begin_v1(stream));
}

DEFINE_HOOK(hook_capture_begin_v1_ptsz, CUstream stream)
{
	return hook_capture_begin_v1(hook_own_stream(stream));
}

struct capture_begin_call {
	CUstream stream;
	CUstreamCaptureMode mode;
};

static CUresult
run_capture_begin(void *argument)
{
	struct capture_begin_call *call = argument;
	return driver.capture_begin(call->stream, call->mode);
}

DEFINE_HOOK(hook_capture_begin, CUstream stream, CUstreamCaptureMode mode)
{
	struct capture_begin_call call = {stream, mode};
	DISPATCH(
		lifecycle_begin_capture(stream, mode, run_capture_begin, &call),
		driver.capture_begin(stream, mode));
}

DEFINE_HOOK(hook_capture_begin_ptsz, CUstream stream, CUstreamCaptureMode mode)
{
	return hook_capture_begin(hook_own_stream(stream), mode);
}

struct capture_begin_to_graph_call {
	CUstream stream;
	CUgraph graph;
	const CUgraphNode *dependencies;
	const void *edges;
	size_t count;
	CUstreamCaptureMode mode;
};

static CUresult
run_capture_begin_to_graph(void *argument)
{
	struct capture_begin_to_graph_call *call = argument;
	return driver.capture_begin_to_graph(call->stream, call->graph,
					     call->dependencies, call->edges,
					     call->count, call->mode);
}

DEFINE_HOOK(hook_capture_begin_to_graph, CUstream stream, CUgraph graph,
	    const CUgraphNode *dependencies, const void *edges, size_t count,
	    CUstreamCaptureMode mode)
{
	struct capture_begin_to_graph_call call = {stream, graph, dependencies,
						   edges,  count, mode};
	DISPATCH(lifecycle_begin_capture(stream, mode,
					 run_capture_begin_to_graph, &call),
		 driver.capture_begin_to_graph(stream, graph, dependencies,
					       edges, count, mode));
}

DEFINE_HOOK(hook_capture_begin_to_graph_ptsz, CUstream stream, CUgraph graph,
	    const CUgraphNode *dependencies, const void *edges, size_t count,
	    CUstreamCaptureMode mode)
{
	return hook_capture_begin_to_graph(hook_own_stream(stream), graph,
					   dependencies, edges, count, mode);
}

DEFINE_HOOK(hook_capture_end, CUstream stream, CUgraph *graph)
{
	DISPATCH(lifecycle_end_capture(stream, graph),
		 driver.capture_end(stream, graph));
}

DEFINE_HOOK(hook_capture_end_ptsz, CUstream stream, CUgraph *graph)
{
	return hook_capture_end(hook_own_stream(stream), graph);
}
