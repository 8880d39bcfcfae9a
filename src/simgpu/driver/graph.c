/* graph.c: building, instantiating and launching graphs. */
#include "graph.h"

#include <stdlib.h>

#include "capture.h"
#include "handles.h"
#include "settings.h"

struct executable {
	struct charge charge;
	bool frees_on_launch;
	bool has_memory_steps;
	size_t count;
	struct step steps[];
};

struct graph *
graph_new(void)
{
	struct graph *graph = must_calloc(1, sizeof(*graph));
	graph->handle = handle_open(HANDLE_GRAPH, graph, NULL);
	return graph;
}

static void
store_step(struct step *to, const struct step *from)
{
	*to = *from;
	if (to->memory)
		to->memory->references++;
	else if (to->work.kind == WORK_KERNEL)
		to->work.launch->references++;
}

static void
drop_step(struct step *step)
{
	if (step->memory)
		graph_memory_release(step->memory);
	else if (step->work.kind == WORK_KERNEL)
		launch_release(step->work.launch);
}

void
graph_replace_step(struct node *node, const struct step *step)
{
	struct step old = node->step;
	store_step(&node->step, step);
	drop_step(&old);
}

void
graph_delete(struct graph *graph)
{
	for (size_t i = 0; i < graph->count; i++) {
		drop_step(&graph->nodes[i]->step);
		handle_close(graph->nodes[i]->handle);
		free(graph->nodes[i]);
	}
	handle_close(graph->handle);
	free(graph->nodes);
	free(graph);
}

CUresult
graph_check_nodes(const struct graph *graph, const CUgraphNode *nodes,
		  size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct node *node =
			nodes ? handle_object(HANDLE_NODE, nodes[i]) : NULL;
		if (!node || node->graph != graph)
			return CUDA_ERROR_INVALID_VALUE;
	}
	return CUDA_SUCCESS;
}

CUgraphNode
graph_add(struct graph *graph, const struct step *step,
	  const CUgraphNode *dependencies, size_t count)
{
	struct node *node =
		must_calloc(1, sizeof(*node) + count * sizeof(void *));
	node->dependency_count = count;
	for (size_t i = 0; i < count; i++) {
		node->dependencies[i] =
			handle_object(HANDLE_NODE, dependencies[i]);
		node->dependencies[i]->has_successor = true;
	}
	if (graph->count == graph->capacity) {
		graph->capacity = 2 * graph->capacity + 8;
		graph->nodes = must_realloc(graph->nodes, graph->capacity,
					    sizeof(void *));
	}
	node->index = graph->count;
	node->graph = graph;
	node->handle = handle_open(HANDLE_NODE, node, NULL);
	store_step(&node->step, step);
	graph->nodes[graph->count++] = node;
	return node->handle;
}

CUresult
graph_free_step(const struct graph *graph, uint64_t address, struct step *step)
{
	const struct region *region = region_at(address);
	if (!region || region->kind != REGION_GRAPH ||
	    region->node.key != address)
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = graph->count; i-- > 0;) {
		const struct step *earlier = &graph->nodes[i]->step;
		if (earlier->memory != region->owner)
			continue;
		if (earlier->kind == STEP_FREE)
			return CUDA_ERROR_INVALID_VALUE;
		break;
	}
	*step = (struct step){.kind = STEP_FREE, .memory = region->owner};
	return CUDA_SUCCESS;
}

CUresult
graph_find(CUgraph handle, struct graph **found)
{
	*found = handle_object(HANDLE_GRAPH, handle);
	return *found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult
graph_create(CUgraph *handle, unsigned flags)
{
	if (!handle || flags)
		return CUDA_ERROR_INVALID_VALUE;
	*handle = graph_new()->handle;
	return CUDA_SUCCESS;
}

CUresult
graph_destroy(CUgraph handle)
{
	struct graph *graph;
	TRY(graph_find(handle, &graph));
	if (graph->capturing)
		return CUDA_ERROR_ILLEGAL_STATE;
	graph_delete(graph);
	return CUDA_SUCCESS;
}

CUresult
graph_get_nodes(CUgraph handle, CUgraphNode *nodes, size_t *count)
{
	struct graph *graph;
	TRY(graph_find(handle, &graph));
	if (!count)
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = 0; nodes && i < *count; i++)
		nodes[i] = i < graph->count ? graph->nodes[i]->handle : NULL;
	*count = nodes ? smaller(*count, graph->count) : graph->count;
	return CUDA_SUCCESS;
}

CUresult
graph_instantiate(CUgraphExec *answer, CUgraph handle, unsigned long long flags)
{
	struct graph *graph;
	TRY(graph_find(handle, &graph));
	if (!answer)
		return CUDA_ERROR_INVALID_VALUE;
	if (graph->capturing)
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

	struct executable *executable = must_calloc(
		1, sizeof(*executable) + graph->count * sizeof(struct step));
	if (charge_set(&executable->charge, context_current(),
		       settings.graph_bytes) != CUDA_SUCCESS) {
		free(executable);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	executable->frees_on_launch =
		flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
	executable->count = graph->count;
	for (size_t i = 0; i < graph->count; i++) {
		store_step(&executable->steps[i], &graph->nodes[i]->step);
		if (executable->steps[i].memory)
			executable->has_memory_steps = true;
	}
	*answer = handle_open(HANDLE_EXECUTABLE, executable, NULL);
	return CUDA_SUCCESS;
}

CUresult
graph_instantiate_with_log(CUgraphExec *answer, CUgraph handle,
			   CUgraphNode *culprit, char *log, size_t log_size)
{
	if (culprit)
		*culprit = NULL;
	if (log && log_size)
		log[0] = '\0';
	return graph_instantiate(answer, handle, 0);
}

CUresult
graph_instantiate_with_parameters(CUgraphExec *answer, CUgraph handle,
				  CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
	if (!parameters)
		return CUDA_ERROR_INVALID_VALUE;
	CUresult result = graph_instantiate(answer, handle, parameters->flags);
	parameters->hErrNode_out = NULL;
	parameters->result_out = result == CUDA_SUCCESS
					 ? CUDA_GRAPH_INSTANTIATE_SUCCESS
					 : CUDA_GRAPH_INSTANTIATE_ERROR;
	return result;
}

static CUresult
find_executable(CUgraphExec handle, struct executable **found)
{
	*found = handle_object(HANDLE_EXECUTABLE, handle);
	return *found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult
graph_exec_destroy(CUgraphExec handle)
{
	struct executable *executable;
	TRY(find_executable(handle, &executable));
	for (size_t i = 0; i < executable->count; i++)
		drop_step(&executable->steps[i]);
	charge_clear(&executable->charge);
	handle_close(handle);
	free(executable);
	return CUDA_SUCCESS;
}

static CUresult
find_for_launch(CUgraphExec handle, CUstream stream_handle,
		struct executable **executable, struct stream **stream)
{
	TRY(find_executable(handle, executable));
	TRY(stream_find_usable(stream_handle, stream));
	struct capture *capture = (*stream)->capture;
	return capture ? capture_invalidate(
				 capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
		       : CUDA_SUCCESS;
}

CUresult
graph_upload(CUgraphExec handle, CUstream stream_handle)
{
	struct executable *executable;
	struct stream *stream;
	TRY(find_for_launch(handle, stream_handle, &executable, &stream));
	return graph_memory_provide(executable->steps, executable->count);
}

static bool
allocates_before(const struct executable *executable, size_t index)
{
	for (size_t i = index; i-- > 0;) {
		if (executable->steps[i].memory ==
		    executable->steps[index].memory)
			return true;
	}
	return false;
}

/* A launch may neither allocate what is live, nor free what is not. */
static CUresult
prepare_memory(const struct executable *executable, struct stream *stream)
{
	for (size_t i = 0; i < executable->count; i++) {
		const struct step *step = &executable->steps[i];
		if (step->kind == STEP_ALLOC && step->memory->block) {
			if (!executable->frees_on_launch)
				return CUDA_ERROR_INVALID_VALUE;
			graph_memory_free(step->memory, stream);
		}
		if (step->kind == STEP_FREE && !step->memory->block &&
		    !allocates_before(executable, i))
			return CUDA_ERROR_INVALID_VALUE;
	}
	return graph_memory_provide(executable->steps, executable->count);
}

CUresult
graph_launch(CUgraphExec handle, CUstream stream_handle)
{
	struct executable *executable;
	struct stream *stream;
	TRY(find_for_launch(handle, stream_handle, &executable, &stream));
	if (executable->has_memory_steps)
		TRY(prepare_memory(executable, stream));

	for (size_t i = 0; i < executable->count; i++) {
		const struct step *step = &executable->steps[i];
		if (step->kind == STEP_ALLOC)
			graph_memory_alloc(step->memory, stream);
		else if (step->kind == STEP_FREE)
			graph_memory_free(step->memory, stream);
		else
			queue_add(stream, &step->work);
	}
	queue_relieve(stream);
	return CUDA_SUCCESS;
}
