/* graph_nodes.c: the calls that add a node to a graph by hand. */
#include <string.h>

#include "copy.h"
#include "device.h"
#include "graph.h"
#include "launch.h"

static CUresult
find_for_node(const CUgraphNode *node, CUgraph handle,
	      const CUgraphNode *dependencies, size_t count,
	      struct graph **graph)
{
	if (!node)
		return CUDA_ERROR_INVALID_VALUE;
	TRY(graph_find(handle, graph));
	return graph_check_nodes(*graph, dependencies, count);
}

CUresult
graph_add_alloc_node(CUgraphNode *node, CUgraph handle,
		     const CUgraphNode *dependencies, size_t count,
		     CUDA_MEM_ALLOC_NODE_PARAMS *request)
{
	struct graph *graph;
	TRY(find_for_node(node, handle, dependencies, count, &graph));
	if (!request || !request->bytesize ||
	    (request->accessDescCount && !request->accessDescs))
		return CUDA_ERROR_INVALID_VALUE;
	const CUmemLocation *location = &request->poolProps.location;
	if (location->type != CU_MEM_LOCATION_TYPE_DEVICE ||
	    !device_exists(location->id))
		return CUDA_ERROR_INVALID_VALUE;
	TRY(device_check_access(request->accessDescs, request->accessDescCount,
				location->id));

	struct graph_memory *memory =
		graph_memory_new(location->id, request->bytesize);
	if (!memory)
		return CUDA_ERROR_OUT_OF_MEMORY;
	device_apply_access(memory->region->access, request->accessDescs,
			    request->accessDescCount);
	request->dptr = memory->region->node.key;
	struct step step = {.kind = STEP_ALLOC, .memory = memory};
	*node = graph_add(graph, &step, dependencies, count);
	return CUDA_SUCCESS;
}

CUresult
graph_add_free_node(CUgraphNode *node, CUgraph handle,
		    const CUgraphNode *dependencies, size_t count,
		    CUdeviceptr address)
{
	struct graph *graph;
	struct step step;
	TRY(find_for_node(node, handle, dependencies, count, &graph));
	TRY(graph_free_step(graph, address, &step));
	*node = graph_add(graph, &step, dependencies, count);
	return CUDA_SUCCESS;
}

static CUresult
add_kernel(CUgraphNode *node, CUgraph handle, const CUgraphNode *dependencies,
	   size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *request,
	   CUcontext context_handle)
{
	struct graph *graph;
	struct context *context;
	struct step step = {0};
	TRY(find_for_node(node, handle, dependencies, count, &graph));
	TRY(context_find_usable(context_handle, &context));
	TRY(launch_describe(request, context, &step.work));
	*node = graph_add(graph, &step, dependencies, count);
	launch_release(step.work.launch);
	return CUDA_SUCCESS;
}

CUresult
graph_add_kernel_node_v1(CUgraphNode *node, CUgraph graph,
			 const CUgraphNode *dependencies, size_t count,
			 const CUDA_KERNEL_NODE_PARAMS_v1 *request)
{
	if (!request)
		return CUDA_ERROR_INVALID_VALUE;
	return add_kernel(node, graph, dependencies, count, request, NULL);
}

CUresult
graph_add_kernel_node(CUgraphNode *node, CUgraph graph,
		      const CUgraphNode *dependencies, size_t count,
		      const CUDA_KERNEL_NODE_PARAMS_v2 *request)
{
	if (!request)
		return CUDA_ERROR_INVALID_VALUE;
	/* The newer structure begins as the older does. */
	CUDA_KERNEL_NODE_PARAMS_v1 common;
	memcpy(&common, request, sizeof(common));
	if (!request->func)
		common.func = (CUfunction)request->kern;
	return add_kernel(node, graph, dependencies, count, &common,
			  request->func ? NULL : request->ctx);
}

CUresult
graph_add_copy_node(CUgraphNode *node, CUgraph handle,
		    const CUgraphNode *dependencies, size_t count,
		    const CUDA_MEMCPY3D *request, CUcontext context_handle)
{
	struct graph *graph;
	struct context *context;
	struct step step = {.work.kind = WORK_TRANSFER};
	TRY(find_for_node(node, handle, dependencies, count, &graph));
	TRY(context_find_usable(context_handle, &context));
	TRY(copy_describe_node(request, &step.work.transfer));
	*node = graph_add(graph, &step, dependencies, count);
	return CUDA_SUCCESS;
}

CUresult
graph_add_fill_node(CUgraphNode *node, CUgraph handle,
		    const CUgraphNode *dependencies, size_t count,
		    const CUDA_MEMSET_NODE_PARAMS *request,
		    CUcontext context_handle)
{
	struct graph *graph;
	struct context *context;
	struct step step = {.work.kind = WORK_TRANSFER};
	TRY(find_for_node(node, handle, dependencies, count, &graph));
	TRY(context_find_usable(context_handle, &context));
	TRY(fill_describe_node(request, &step.work.transfer));
	*node = graph_add(graph, &step, dependencies, count);
	return CUDA_SUCCESS;
}
