/* streams.c: streams, events and capture. Handles are the driver's. */
#include <string.h>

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

API(cudaIpcGetEventHandle, NEEDS_CONTEXT, (cudaIpcEventHandle_t *, handle),
    (cudaEvent_t, event))
{
	return cu->IpcGetEventHandle((CUipcEventHandle *)handle, event);
}

API(cudaIpcOpenEventHandle, NEEDS_CONTEXT, (cudaEvent_t *, event),
    (cudaIpcEventHandle_t, handle))
{
	CUipcEventHandle copy;
	memcpy(&copy, &handle, sizeof(copy));
	return cu->IpcOpenEventHandle(event, copy);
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
