/* mempool.h: the job's calls on memory pools and graph memory. */
#pragma once

#include "device/mempools.h"

/* Allocates from the driver's pool, or adds a node if the stream captures. */
CUresult mempool_alloc(struct mempool *mempool, const struct stream_ref *place,
		       CUdeviceptr *address, size_t size_bytes);

/* These behave as the driver calls that they are named for. */
CUresult mempool_create(CUmemoryPool *handle, const CUmemPoolProps *properties);
CUresult mempool_set_current(CUdevice ordinal, CUmemoryPool handle);
CUresult mempool_trim(CUmemoryPool handle, size_t kept_bytes);
CUresult mempool_get_attribute(CUmemoryPool handle,
			       CUmemPool_attribute attribute, void *value);
CUresult mempool_set_attribute(CUmemoryPool handle,
			       CUmemPool_attribute attribute, void *value);
CUresult mempool_set_access(CUmemoryPool handle, const CUmemAccessDesc *access,
			    size_t count);
CUresult mempool_add_alloc_node(CUgraphNode *node, CUgraph graph,
				const CUgraphNode *dependencies, size_t count,
				CUDA_MEM_ALLOC_NODE_PARAMS *parameters);
CUresult mempool_add_free_node(CUgraphNode *node, CUgraph graph,
			       const CUgraphNode *dependencies, size_t count,
			       CUdeviceptr address);
CUresult mempool_trim_graphs(CUdevice ordinal);
