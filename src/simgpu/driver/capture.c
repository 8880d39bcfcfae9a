#include "capture.h"

#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "handles.h"

static struct list captures;
static _Thread_local CUstreamCaptureMode thread_mode =
	CU_STREAM_CAPTURE_MODE_GLOBAL;

static bool
frontier_has(const struct frontier *frontier, CUgraphNode node)
{
	for (size_t i = 0; i < frontier->count; i++) {
		if (frontier->nodes[i] == node)
			return true;
	}
	return false;
}

static void
frontier_add(struct frontier *frontier, CUgraphNode node)
{
	if (frontier_has(frontier, node))
		return;
	frontier->nodes = must_realloc(frontier->nodes, frontier->count + 1,
				       sizeof(void *));
	frontier->nodes[frontier->count++] = node;
}

void
frontier_merge(struct frontier *to, const struct frontier *from)
{
	for (size_t i = 0; i < from->count; i++)
		frontier_add(to, from->nodes[i]);
}

void
frontier_clear(struct frontier *frontier)
{
	free(frontier->nodes);
	*frontier = (struct frontier){0};
}

CUresult
capture_invalidate(struct capture *capture, CUresult error)
{
	if (capture)
		capture->invalidated = true;
	return error;
}

struct capture *
capture_with_id(uint64_t id)
{
	LIST_FOR_EACH (link, &captures) {
		struct capture *capture = CONTAINER(link, struct capture, link);
		if (capture->id == id)
			return capture;
	}
	return NULL;
}

static bool
forbids_unsafe_calls(const struct capture *capture)
{
	if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return false;
	if (capture->thread == caller.id)
		return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
	return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
	       capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult
capture_check_unsafe_call(void)
{
	CUresult result = CUDA_SUCCESS;
	LIST_FOR_EACH (link, &captures) {
		struct capture *capture = CONTAINER(link, struct capture, link);
		if (forbids_unsafe_calls(capture))
			result = capture_invalidate(
				capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	}
	return result;
}

static bool
involves(const struct capture *capture, const struct context *context,
	 bool blocking_only)
{
	LIST_FOR_EACH (link, &capture->streams) {
		const struct stream *stream =
			CONTAINER(link, struct stream, capture_link);
		if (blocking_only ? stream->scope == context &&
					    stream_is_blocking(stream)
				  : stream_is_in(stream, context))
			return true;
	}
	return false;
}

static CUresult
invalidate_within(const struct context *context, bool blocking_only,
		  CUresult error)
{
	CUresult result = CUDA_SUCCESS;
	LIST_FOR_EACH (link, &captures) {
		struct capture *capture = CONTAINER(link, struct capture, link);
		if (involves(capture, context, blocking_only))
			result = capture_invalidate(capture, error);
	}
	return result;
}

CUresult
capture_check_context(const struct context *context)
{
	return invalidate_within(context, false,
				 CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult
capture_check_stream(const struct stream *stream)
{
	if (stream_is_legacy(stream))
		return invalidate_within(stream->scope, true,
					 CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	return stream->capture && stream->capture->invalidated
		       ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
		       : CUDA_SUCCESS;
}

void
capture_add(struct stream *stream, const struct step *step)
{
	struct frontier *frontier = &stream->frontier;
	struct capture *capture = stream->capture;
	CUgraphNode node =
		capture->again.graph
			? recapture_step(&capture->again, step, frontier)
			: graph_add(capture->graph, step, frontier->nodes,
				    frontier->count);
	if (!node || (capture->is_for_graphics &&
		      step->work.kind == WORK_HOST_FUNCTION)) {
		capture->invalidated = true;
		return;
	}
	frontier->count = 0;
	frontier_add(frontier, node);
}

CUresult
capture_add_alloc(struct stream *stream, int device, uint64_t size,
		  const uint8_t *access, CUdeviceptr *address)
{
	struct capture *capture = stream->capture;
	if (capture->is_for_graphics)
		return capture_invalidate(
			capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	struct graph_memory *memory =
		capture->again.graph
			? recapture_memory(&capture->again, device, size)
			: graph_memory_new(device, size);
	if (!memory && capture->again.graph)
		return capture_invalidate(
			capture, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
	if (!memory)
		return CUDA_ERROR_OUT_OF_MEMORY;
	memcpy(memory->region->access, access, (size_t)device_count);
	*address = memory->region->node.key;
	capture_add(stream,
		    &(struct step){.kind = STEP_ALLOC, .memory = memory});
	return CUDA_SUCCESS;
}

CUresult
capture_add_free(struct stream *stream, uint64_t address)
{
	struct step step;
	struct capture *capture = stream->capture;
	if (capture->is_for_graphics)
		return capture_invalidate(
			capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	/* A graph that is captured again has this free already. */
	TRY(graph_free_step(capture->again.graph ? &(struct graph){0}
						 : capture->graph,
			    address, &step));
	capture_add(stream, &step);
	return CUDA_SUCCESS;
}

static void
enlist(struct capture *capture, struct stream *stream)
{
	stream->capture = capture;
	list_add(&capture->streams, &stream->capture_link);
}

static void
discharge(struct stream *stream)
{
	stream->capture = NULL;
	list_remove(&stream->capture_link);
	frontier_clear(&stream->frontier);
}

CUresult
capture_join(struct stream *stream, uint64_t id,
	     const struct frontier *frontier)
{
	struct capture *capture = capture_with_id(id);
	if (!capture)
		return CUDA_ERROR_CAPTURED_EVENT;
	if (stream_is_legacy(stream))
		return capture_invalidate(capture,
					  CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	if (stream->capture && stream->capture != capture) {
		stream->capture->invalidated = true;
		return capture_invalidate(capture,
					  CUDA_ERROR_STREAM_CAPTURE_MERGE);
	}
	if (!stream->capture)
		enlist(capture, stream);
	frontier_merge(&stream->frontier, frontier);
	return CUDA_SUCCESS;
}

static void
finish(struct capture *capture, bool keep_graph)
{
	LIST_FOR_EACH (link, &capture->streams)
		discharge(CONTAINER(link, struct stream, capture_link));
	capture->graph->capturing = false;
	if (capture->owns_graph && !keep_graph)
		graph_delete(capture->graph);
	list_remove(&capture->link);
	free(capture);
}

void
capture_forget_stream(struct stream *stream)
{
	if (stream->capture && stream->capture->origin == stream)
		finish(stream->capture, false);
	else
		discharge(stream);
}

/* Without a graph, the capture makes its own. */
static CUresult
begin(CUstream handle, CUstreamCaptureMode mode, struct graph *graph,
      const CUgraphNode *dependencies, size_t count)
{
	struct stream *stream;
	TRY(stream_find(handle, &stream));
	TRY(stream->context->fault);
	if ((unsigned)mode > CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_ERROR_INVALID_VALUE;
	if (stream_is_legacy(stream))
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	if (stream->capture || (graph && graph->capturing))
		return CUDA_ERROR_ILLEGAL_STATE;

	struct capture *capture = must_calloc(1, sizeof(*capture));
	capture->id = unique_id();
	capture->thread = caller.id;
	capture->mode = mode;
	capture->origin = stream;
	capture->owns_graph = !graph;
	capture->graph = graph ? graph : graph_new();
	capture->graph->capturing = true;
	capture->first_node = capture->graph->count;
	list_add(&captures, &capture->link);
	enlist(capture, stream);
	for (size_t i = 0; i < count; i++)
		frontier_add(&stream->frontier, dependencies[i]);
	return CUDA_SUCCESS;
}

CUresult
capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
	return begin(stream, mode, NULL, NULL, 0);
}

CUresult
capture_begin_v1(CUstream stream)
{
	return capture_begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult
capture_begin_to_graph(CUstream stream, CUgraph handle,
		       const CUgraphNode *dependencies,
		       const struct CUgraphEdgeData_st *edges, size_t count,
		       CUstreamCaptureMode mode)
{
	(void)edges;
	struct graph *graph = handle_object(HANDLE_GRAPH, handle);
	if (!graph)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(graph_check_nodes(graph, dependencies, count));
	return begin(stream, mode, graph, dependencies, count);
}

CUresult
capture_begin_again(CUstream handle, CUstreamCaptureMode mode,
		    CUgraph graph_handle, recapture_callback callback,
		    void *argument)
{
	struct graph *graph;
	struct stream *stream;
	TRY(graph_find(graph_handle, &graph));
	TRY(stream_find(handle, &stream));
	TRY(begin(handle, mode, graph, NULL, 0));
	stream->capture->first_node = 0;
	stream->capture->again = (struct recapture){
		.graph = graph, .callback = callback, .argument = argument};
	return CUDA_SUCCESS;
}

CUresult
capture_begin_to_graphics(CUstream handle,
			  struct CUstreamCigCaptureParams_st *parameters)
{
	struct stream *stream;
	TRY(stream_find(handle, &stream));
	if (!parameters)
		return CUDA_ERROR_INVALID_VALUE;
	if (!stream->context->is_for_graphics)
		return CUDA_ERROR_INVALID_CONTEXT;
	TRY(begin(handle, CU_STREAM_CAPTURE_MODE_RELAXED, NULL, NULL, 0));
	stream->capture->is_for_graphics = true;
	return CUDA_SUCCESS;
}

static CUresult
verdict(const struct capture *capture)
{
	if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
	    capture->thread != caller.id)
		return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
	if (capture->invalidated ||
	    (capture->again.graph &&
	     capture->again.matched < capture->graph->count))
		return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	for (size_t i = capture->first_node; i < capture->graph->count; i++) {
		const struct node *node = capture->graph->nodes[i];
		if (!node->has_successor &&
		    !frontier_has(&capture->origin->frontier, node->handle))
			return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
	}
	return CUDA_SUCCESS;
}

CUresult
capture_end(CUstream handle, CUgraph *graph)
{
	struct stream *stream;
	TRY(stream_find(handle, &stream));
	if (graph)
		*graph = NULL;
	struct capture *capture = stream->capture;
	if (!capture || capture->is_for_graphics)
		return CUDA_ERROR_ILLEGAL_STATE;
	if (capture->origin != stream)
		return capture_invalidate(capture,
					  CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);

	CUresult result = verdict(capture);
	bool delivered = graph && result == CUDA_SUCCESS;
	if (delivered)
		*graph = capture->graph->handle;
	finish(capture, delivered);
	return result;
}

/* No graphics client runs the command list, so the work is dropped. */
CUresult
capture_end_to_graphics(CUstream handle)
{
	struct stream *stream;
	TRY(stream_find(handle, &stream));
	struct capture *capture = stream->capture;
	if (!capture || !capture->is_for_graphics || capture->origin != stream)
		return CUDA_ERROR_INVALID_VALUE;
	CUresult result = verdict(capture);
	finish(capture, false);
	return result;
}

/* Asking about the legacy stream fails as using it would, but does no harm. */
static CUresult
check_legacy_query(const struct context *context)
{
	LIST_FOR_EACH (link, &captures) {
		if (involves(CONTAINER(link, struct capture, link), context,
			     true))
			return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
	}
	return CUDA_SUCCESS;
}

CUresult
capture_get_info(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
		 CUgraph *graph, const CUgraphNode **dependencies,
		 size_t *count)
{
	struct stream *stream;
	if (!status)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(stream_find(handle, &stream));
	if (stream_is_legacy(stream))
		TRY(check_legacy_query(stream->scope));
	const struct capture *capture = stream->capture;
	if (!capture || capture->invalidated) {
		*status = capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
				  : CU_STREAM_CAPTURE_STATUS_NONE;
		return CUDA_SUCCESS;
	}

	*status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
	if (id)
		*id = capture->id;
	if (graph)
		*graph = capture->graph->handle;
	if (dependencies)
		*dependencies = stream->frontier.nodes;
	if (count)
		*count = stream->frontier.count;
	return CUDA_SUCCESS;
}

CUresult
capture_get_info_v1(CUstream stream, CUstreamCaptureStatus *status,
		    cuuint64_t *id)
{
	return capture_get_info(stream, status, id, NULL, NULL, NULL);
}

CUresult
capture_get_info_v3(CUstream stream, CUstreamCaptureStatus *status,
		    cuuint64_t *id, CUgraph *graph,
		    const CUgraphNode **dependencies,
		    const struct CUgraphEdgeData_st **edges, size_t *count)
{
	if (edges)
		*edges = NULL;
	return capture_get_info(stream, status, id, graph, dependencies, count);
}

CUresult
capture_get_status(CUstream stream, CUstreamCaptureStatus *status)
{
	return capture_get_info_v1(stream, status, NULL);
}

CUresult
capture_exchange_mode(CUstreamCaptureMode *mode)
{
	if (!mode || (unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_ERROR_INVALID_VALUE;
	CUstreamCaptureMode previous = thread_mode;
	thread_mode = *mode;
	*mode = previous;
	return CUDA_SUCCESS;
}
