/* streams.c: streams, events, capture and graphs. Handles are the driver's. */
#include "runtime.h"

API(cudaStreamCreate, NEEDS_CONTEXT, (cudaStream_t *, stream))
{
	return cu->StreamCreate(stream, CU_STREAM_DEFAULT);
}

API(cudaStreamCreateWithFlags, NEEDS_CONTEXT, (cudaStream_t *, stream),
    (unsigned, flags))
{
	return cu->StreamCreate(stream, flags);
}

API(cudaStreamCreateWithPriority, NEEDS_CONTEXT, (cudaStream_t *, stream),
    (unsigned, flags), (int, priority))
{
	return cu->StreamCreateWithPriority(stream, flags, priority);
}

API(cudaStreamDestroy, NEEDS_CONTEXT, (cudaStream_t, stream))
{
	return cu->StreamDestroy_v2(stream);
}

STREAM_API(cudaStreamQuery, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream))
{
	return cu->StreamQuery(stream);
}

STREAM_API(cudaStreamSynchronize, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream))
{
	return cu->StreamSynchronize(stream);
}

STREAM_API(cudaStreamWaitEvent, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (cudaEvent_t, event), (unsigned, flags))
{
	return cu->StreamWaitEvent(stream, event, flags);
}

STREAM_API(cudaStreamGetFlags, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (unsigned *, flags))
{
	return cu->StreamGetFlags(stream, flags);
}

STREAM_API(cudaStreamGetPriority, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (int *, priority))
{
	return cu->StreamGetPriority(stream, priority);
}

STREAM_API(cudaStreamGetId, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (unsigned long long *, id))
{
	return cu->StreamGetId(stream, id);
}

STREAM_API(cudaLaunchHostFunc, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (cudaHostFn_t, function), (void *, argument))
{
	return cu->LaunchHostFunc(stream, function, argument);
}

API(cudaEventCreate, NEEDS_CONTEXT, (cudaEvent_t *, event))
{
	return cu->EventCreate(event, CU_EVENT_DEFAULT);
}

API(cudaEventCreateWithFlags, NEEDS_CONTEXT, (cudaEvent_t *, event),
    (unsigned, flags))
{
	return cu->EventCreate(event, flags);
}

API(cudaEventDestroy, NEEDS_CONTEXT, (cudaEvent_t, event))
{
	return cu->EventDestroy_v2(event);
}

STREAM_API(cudaEventRecord, _ptsz, NEEDS_CONTEXT, (cudaEvent_t, event),
	   (cudaStream_t, stream))
{
	return cu->EventRecord(event, stream);
}

STREAM_API(cudaEventRecordWithFlags, _ptsz, NEEDS_CONTEXT, (cudaEvent_t, event),
	   (cudaStream_t, stream), (unsigned, flags))
{
	return cu->EventRecordWithFlags(event, stream, flags);
}

API(cudaEventQuery, NEEDS_CONTEXT, (cudaEvent_t, event))
{
	return cu->EventQuery(event);
}

API(cudaEventSynchronize, NEEDS_CONTEXT, (cudaEvent_t, event))
{
	return cu->EventSynchronize(event);
}

API(cudaEventElapsedTime, NEEDS_CONTEXT, (float *, ms), (cudaEvent_t, start),
    (cudaEvent_t, end))
{
	return cu->EventElapsedTime(ms, start, end);
}

STREAM_API(cudaStreamBeginCapture, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (enum cudaStreamCaptureMode, mode))
{
	return cu->StreamBeginCapture_v2(stream, (CUstreamCaptureMode)mode);
}

#if CUDART_VERSION >= 12030
STREAM_API(cudaStreamBeginCaptureToGraph, _ptsz, NEEDS_CONTEXT,
	   (cudaStream_t, stream), (cudaGraph_t, graph),
	   (const cudaGraphNode_t *, dependencies),
	   (const cudaGraphEdgeData *, edges), (size_t, count),
	   (enum cudaStreamCaptureMode, mode))
{
	return cu->StreamBeginCaptureToGraph(stream, graph, dependencies,
					     (const CUgraphEdgeData *)edges,
					     count, (CUstreamCaptureMode)mode);
}
#endif

STREAM_API(cudaStreamEndCapture, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (cudaGraph_t *, graph))
{
	return cu->StreamEndCapture(stream, graph);
}

STREAM_API(cudaStreamIsCapturing, _ptsz, NEEDS_CONTEXT, (cudaStream_t, stream),
	   (enum cudaStreamCaptureStatus *, status))
{
	return cu->StreamIsCapturing(stream, (CUstreamCaptureStatus *)status);
}

#if CUDART_VERSION >= 13000
STREAM_API(cudaStreamGetCaptureInfo, _ptsz, NEEDS_CONTEXT,
	   (cudaStream_t, stream), (enum cudaStreamCaptureStatus *, status),
	   (unsigned long long *, id), (cudaGraph_t *, graph),
	   (const cudaGraphNode_t **, dependencies),
	   (const cudaGraphEdgeData **, edges), (size_t *, count))
{
	return cu->StreamGetCaptureInfo_v3(
		stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id,
		graph, dependencies, (const CUgraphEdgeData **)edges, count);
}
#else
STREAM_API(cudaStreamGetCaptureInfo, _ptsz, NEEDS_CONTEXT,
	   (cudaStream_t, stream), (enum cudaStreamCaptureStatus *, status),
	   (unsigned long long *, id), (cudaGraph_t *, graph),
	   (const cudaGraphNode_t **, dependencies), (size_t *, count))
{
	return cu->StreamGetCaptureInfo_v2(
		stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id,
		graph, dependencies, count);
}
#endif

API(cudaThreadExchangeStreamCaptureMode, NEEDS_DRIVER,
    (enum cudaStreamCaptureMode *, mode))
{
	return cu->ThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode);
}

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
