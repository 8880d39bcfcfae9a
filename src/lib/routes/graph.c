/* The nodes of graphs that are built by hand, and the graphs' memory. */
#include "device/setup.h"
#include "driver/capture.h"
#include "routes/passthrough.h"
#include "routes/room.h"
#include "routes/routes.h"

/* A call that adds a node, in any of its forms. */
struct addition {
	CUresult (*add)(const struct addition *addition);
	CUgraphNode *node;
	CUgraph graph;
	const CUgraphNode *dependencies;
	const struct CUgraphEdgeData_st *edges;
	size_t count;
	void *parameters;
};

static CUresult
add_alloc(const struct addition *addition,
	  const CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
	struct stream_ref stream = {0};
	struct passthrough call = {ROUTE_GRAPH, .stream = &stream};
	if (parameters && mempool_is_on_card(&parameters->poolProps)) {
		struct device *device;
		stream.device =
			driver_device_at(parameters->poolProps.location);
		call.size_bytes = parameters->bytesize;
		CUresult result = device_get(stream.device, &device);
		if (result == CUDA_SUCCESS)
			result = mempool_of_graphs(device, &call.mempool);
		if (result != CUDA_SUCCESS)
			return result;
	}
	while (passthrough_next(&call)) {
		call.result = addition->add(addition);
		call.key = parameters ? parameters->dptr : 0;
	}
	return call.result;
}

static CUresult
add_free(const struct addition *addition, CUdeviceptr address)
{
	struct unpooled_block *record = unpooled_take(UNPOOLED_BLOCK, address);
	CUresult result = addition->add(addition);
	unpooled_finish_free(record, result, NULL);
	return result;
}

static CUresult
add_any(const struct addition *addition)
{
	const struct graph_node_head *head = addition->parameters;
	if (head && head->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
		return add_alloc(addition, &head->alloc);
	if (head && head->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
		return add_free(addition, head->freed);
	capture_graph_count++;
	return WITH_ROOM(ROOM_ANYWHERE, addition->add(addition));
}

static CUresult
call_add_alloc(const struct addition *a)
{
	return driver.graph_add_alloc(a->node, a->graph, a->dependencies,
				      a->count, a->parameters);
}

CUresult
route_graph_add_alloc(CUgraphNode *node, CUgraph graph,
		      const CUgraphNode *dependencies, size_t count,
		      CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
	return add_alloc(&(struct addition){call_add_alloc, node, graph,
					    dependencies, NULL, count,
					    parameters},
			 parameters);
}

static CUresult
call_add_free(const struct addition *a)
{
	return driver.graph_add_free(a->node, a->graph, a->dependencies,
				     a->count, *(CUdeviceptr *)a->parameters);
}

CUresult
route_graph_add_free(CUgraphNode *node, CUgraph graph,
		     const CUgraphNode *dependencies, size_t count,
		     CUdeviceptr address)
{
	return add_free(&(struct addition){call_add_free, node, graph,
					   dependencies, NULL, count, &address},
			address);
}

static CUresult
call_add_node_v1(const struct addition *a)
{
	return driver.graph_add_node_v1(a->node, a->graph, a->dependencies,
					a->count, a->parameters);
}

CUresult
route_graph_add_node_v1(CUgraphNode *node, CUgraph graph,
			const CUgraphNode *dependencies, size_t count,
			struct CUgraphNodeParams_st *parameters)
{
	return add_any(&(struct addition){call_add_node_v1, node, graph,
					  dependencies, NULL, count,
					  parameters});
}

static CUresult
call_add_node_v2(const struct addition *a)
{
	return driver.graph_add_node_v2(a->node, a->graph, a->dependencies,
					a->edges, a->count, a->parameters);
}

CUresult
route_graph_add_node_v2(CUgraphNode *node, CUgraph graph,
			const CUgraphNode *dependencies,
			const struct CUgraphEdgeData_st *edges, size_t count,
			struct CUgraphNodeParams_st *parameters)
{
	return add_any(&(struct addition){call_add_node_v2, node, graph,
					  dependencies, edges, count,
					  parameters});
}

static CUresult
call_add_node(const struct addition *a)
{
	return driver.graph_add_node(a->node, a->graph, a->dependencies,
				     a->edges, a->count, a->parameters);
}

CUresult
route_graph_add_node(CUgraphNode *node, CUgraph graph,
		     const CUgraphNode *dependencies,
		     const struct CUgraphEdgeData_st *edges, size_t count,
		     struct CUgraphNodeParams_st *parameters)
{
	return add_any(&(struct addition){call_add_node, node, graph,
					  dependencies, edges, count,
					  parameters});
}

/* A graph takes its memory again after a trim, and a limit must know at once.
 */
static CUresult
charge_regrowth(CUresult result)
{
	DEVICE_FOR_EACH (device) {
		cuuint64_t bytes;
		if (budget_is_capped(&device->budget) &&
		    driver.graph_attribute(
			    device->ordinal,
			    CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
			    &bytes) == CUDA_SUCCESS &&
		    bytes > 0)
			mempool_refresh(device);
	}
	return result;
}

CUresult
route_graph_upload(CUgraphExec graph, CUstream stream)
{
	return charge_regrowth(
		WITH_ROOM(ROOM_ANYWHERE, driver.graph_upload(graph, stream)));
}

CUresult
route_graph_launch(CUgraphExec graph, CUstream stream)
{
	return charge_regrowth(
		WITH_ROOM(ROOM_ANYWHERE, driver.graph_launch(graph, stream)));
}

CUresult
route_graph_trim(CUdevice ordinal)
{
	CUresult result = driver.graph_trim(ordinal);
	struct device *device = device_find(ordinal);
	struct mempool *mempool;
	if (result == CUDA_SUCCESS && device &&
	    mempool_of_graphs(device, &mempool) == CUDA_SUCCESS)
		mempool_drop_promise(mempool);
	return result;
}
