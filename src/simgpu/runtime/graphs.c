/* graphs.c: building and launching graphs. Handles are the driver's. */
#include "registry.h"

API(cudaGraphCreate, NEEDS_CONTEXT, (cudaGraph_t *, graph), (unsigned, flags))
{
	return cu->GraphCreate(graph, flags);
}

API(cudaGraphDestroy, NEEDS_CONTEXT, (cudaGraph_t, graph))
{
	return cu->GraphDestroy(graph);
}

API(cudaGraphGetNodes, NEEDS_CONTEXT, (cudaGraph_t, graph),
    (cudaGraphNode_t *, nodes), (size_t *, count))
{
	return cu->GraphGetNodes(graph, nodes, count);
}

API(cudaGraphDebugDotPrint, NEEDS_CONTEXT, (cudaGraph_t, graph),
    (const char *, path), (unsigned, flags))
{
	return cu->GraphDebugDotPrint(graph, path, flags);
}

API(cudaGraphAddKernelNode, NEEDS_CONTEXT, (cudaGraphNode_t *, node),
    (cudaGraph_t, graph), (const cudaGraphNode_t *, dependencies),
    (size_t, count), (const struct cudaKernelNodeParams *, request))
{
	if (!request)
		return cudaErrorInvalidValue;
	dim3 grid = request->gridDim;
	dim3 block = request->blockDim;
	CUDA_KERNEL_NODE_PARAMS_v2 launch = {
		.gridDimX = grid.x,
		.gridDimY = grid.y,
		.gridDimZ = grid.z,
		.blockDimX = block.x,
		.blockDimY = block.y,
		.blockDimZ = block.z,
		.sharedMemBytes = request->sharedMemBytes,
		.kernelParams = request->kernelParams,
		.extra = request->extra,
	};
	TRY(registry_find(cu, request->func, &launch.func));
	return cu->GraphAddKernelNode_v2(node, graph, dependencies, count,
					 &launch);
}

API(cudaGraphAddMemcpyNode, NEEDS_CONTEXT, (cudaGraphNode_t *, node),
    (cudaGraph_t, graph), (const cudaGraphNode_t *, dependencies),
    (size_t, count), (const struct cudaMemcpy3DParms *, request))
{
	if (!request)
		return cudaErrorInvalidValue;
	if (request->kind > cudaMemcpyDefault)
		return cudaErrorInvalidMemcpyDirection;
	CUDA_MEMCPY3D copy = {
		.dstMemoryType = request->dstArray ? CU_MEMORYTYPE_ARRAY
						   : CU_MEMORYTYPE_UNIFIED,
		.dstDevice = address_of(request->dstPtr.ptr),
		.dstPitch = request->dstPtr.pitch,
		.dstXInBytes = request->dstPos.x,
		.dstY = request->dstPos.y,
		.dstZ = request->dstPos.z,
		.srcMemoryType = request->srcArray ? CU_MEMORYTYPE_ARRAY
						   : CU_MEMORYTYPE_UNIFIED,
		.srcDevice = address_of(request->srcPtr.ptr),
		.srcPitch = request->srcPtr.pitch,
		.srcXInBytes = request->srcPos.x,
		.srcY = request->srcPos.y,
		.srcZ = request->srcPos.z,
		.WidthInBytes = request->extent.width,
		.Height = request->extent.height,
		.Depth = request->extent.depth,
	};
	return cu->GraphAddMemcpyNode(node, graph, dependencies, count, &copy,
				      NULL);
}

API(cudaGraphAddMemcpyNode1D, NEEDS_CONTEXT, (cudaGraphNode_t *, node),
    (cudaGraph_t, graph), (const cudaGraphNode_t *, dependencies),
    (size_t, count), (void *, to), (const void *, from), (size_t, size),
    (enum cudaMemcpyKind, kind))
{
	struct cudaMemcpy3DParms request = {
		.dstPtr.ptr = to,
		.srcPtr.ptr = (void *)from,
		.extent = {size, 1, 1},
		.kind = kind,
	};
	return body_cudaGraphAddMemcpyNode(cu, node, graph, dependencies, count,
					   &request);
}

_Static_assert(sizeof(struct cudaMemsetParams) ==
		       sizeof(CUDA_MEMSET_NODE_PARAMS),
	       "both describe a fill alike");

API(cudaGraphAddMemsetNode, NEEDS_CONTEXT, (cudaGraphNode_t *, node),
    (cudaGraph_t, graph), (const cudaGraphNode_t *, dependencies),
    (size_t, count), (const struct cudaMemsetParams *, request))
{
	return cu->GraphAddMemsetNode(node, graph, dependencies, count,
				      (const CUDA_MEMSET_NODE_PARAMS *)request,
				      NULL);
}

_Static_assert(sizeof(struct cudaMemAllocNodeParams) ==
		       sizeof(CUDA_MEM_ALLOC_NODE_PARAMS),
	       "both describe a node alike");

API(cudaGraphAddMemAllocNode, NEEDS_CONTEXT, (cudaGraphNode_t *, node),
    (cudaGraph_t, graph), (const cudaGraphNode_t *, dependencies),
    (size_t, count), (struct cudaMemAllocNodeParams *, request))
{
	return cu->GraphAddMemAllocNode(node, graph, dependencies, count,
					(CUDA_MEM_ALLOC_NODE_PARAMS *)request);
}

API(cudaGraphAddMemFreeNode, NEEDS_CONTEXT, (cudaGraphNode_t *, node),
    (cudaGraph_t, graph), (const cudaGraphNode_t *, dependencies),
    (size_t, count), (void *, pointer))
{
	return cu->GraphAddMemFreeNode(node, graph, dependencies, count,
				       address_of(pointer));
}

API(cudaGraphInstantiate, NEEDS_CONTEXT, (cudaGraphExec_t *, executable),
    (cudaGraph_t, graph), (unsigned long long, flags))
{
	return cu->GraphInstantiateWithFlags(executable, graph, flags);
}

API(cudaGraphInstantiateWithFlags, NEEDS_CONTEXT,
    (cudaGraphExec_t *, executable), (cudaGraph_t, graph),
    (unsigned long long, flags))
{
	return cu->GraphInstantiateWithFlags(executable, graph, flags);
}

STREAM_API(cudaGraphUpload, _ptsz, NEEDS_CONTEXT, (cudaGraphExec_t, executable),
	   (cudaStream_t, stream))
{
	return cu->GraphUpload(executable, stream);
}

STREAM_API(cudaGraphLaunch, _ptsz, NEEDS_CONTEXT, (cudaGraphExec_t, executable),
	   (cudaStream_t, stream))
{
	return cu->GraphLaunch(executable, stream);
}

API(cudaGraphExecDestroy, NEEDS_CONTEXT, (cudaGraphExec_t, executable))
{
	return cu->GraphExecDestroy(executable);
}

API(cudaDeviceGetGraphMemAttribute, NEEDS_DRIVER, (int, device),
    (enum cudaGraphMemAttributeType, attribute), (void *, value))
{
	return cu->DeviceGetGraphMemAttribute(
		device, (CUgraphMem_attribute)attribute, value);
}

API(cudaDeviceSetGraphMemAttribute, NEEDS_DRIVER, (int, device),
    (enum cudaGraphMemAttributeType, attribute), (void *, value))
{
	return cu->DeviceSetGraphMemAttribute(
		device, (CUgraphMem_attribute)attribute, value);
}

API(cudaDeviceGraphMemTrim, NEEDS_DRIVER, (int, device))
{
	return cu->DeviceGraphMemTrim(device);
}
