/* The memory nodes of graphs that are built by hand, and the graphs' trim. */
#include "device/setup.h"
#include "routes/passthrough.h"
#include "routes/routes.h"

CUresult
route_graph_add_alloc(CUgraphNode *node, CUgraph graph,
		      const CUgraphNode *dependencies, size_t count,
		      CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
	struct stream_ref stream = {0};
	struct passthrough call = {ROUTE_GRAPH, .stream = &stream};
	if (parameters && mempool_is_on_card(&parameters->poolProps)) {
		struct device *device;
		stream.device = parameters->poolProps.location.id;
		call.size_bytes = parameters->bytesize;
		CUresult result = device_get(stream.device, &device);
		if (result == CUDA_SUCCESS)
			result = mempool_of_graphs(device, &call.mempool);
		if (result != CUDA_SUCCESS)
			return result;
	}
	while (passthrough_next(&call)) {
		call.result = driver.graph_add_alloc(node, graph, dependencies,
						     count, parameters);
		call.key = parameters ? parameters->dptr : 0;
	}
	return call.result;
}

CUresult
route_graph_add_free(CUgraphNode *node, CUgraph graph,
		     const CUgraphNode *dependencies, size_t count,
		     CUdeviceptr address)
{
	struct unpooled_block *record = unpooled_take(UNPOOLED_BLOCK, address);
	CUresult result = driver.graph_add_free(node, graph, dependencies,
						count, address);
	unpooled_finish_free(record, result, NULL);
	return result;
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
