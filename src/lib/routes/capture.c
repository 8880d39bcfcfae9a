/* The calls that begin and end a stream capture. */
#include "routes/capture.h"

#include "base/message.h"
#include "device/device.h"
#include "routes/routes.h"

static CUresult
announce(CUstream stream, CUstreamCaptureMode mode, struct capture **capture)
{
	struct stream_ref ref;
	CUresult result = stream_ref_of_stream(stream, &ref);
	if (result != CUDA_SUCCESS)
		return result;
	struct device *device = device_find(ref.device);
	if (device)
		pool_prepare_for_capture(device->pool);
	*capture = capture_announce(&ref, mode);
	return *capture ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult
confirm(struct capture *capture, CUresult result)
{
	capture_confirm(capture, result == CUDA_SUCCESS);
	return result;
}

CUresult
route_capture_begin_v1(CUstream stream)
{
	struct capture *capture;
	CUresult result =
		announce(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, &capture);
	return result != CUDA_SUCCESS
		       ? result
		       : confirm(capture, driver.capture_begin_v1(stream));
}

CUresult
route_capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
	struct capture *capture;
	CUresult result = announce(stream, mode, &capture);
	return result != CUDA_SUCCESS
		       ? result
		       : confirm(capture, driver.capture_begin(stream, mode));
}

CUresult
route_capture_begin_to_graph(CUstream stream, CUgraph graph,
			     const CUgraphNode *dependencies,
			     const struct CUgraphEdgeData_st *edges,
			     size_t count, CUstreamCaptureMode mode)
{
	struct capture *capture;
	CUresult result = announce(stream, mode, &capture);
	return result != CUDA_SUCCESS
		       ? result
		       : confirm(capture, driver.capture_begin_to_graph(
						  stream, graph, dependencies,
						  edges, count, mode));
}

CUresult
route_capture_begin_again(CUstream stream, CUstreamCaptureMode mode,
			  CUgraph graph, CUgraphRecaptureCallback callback,
			  void *argument)
{
	struct capture *capture;
	CUresult result = announce(stream, mode, &capture);
	return result != CUDA_SUCCESS
		       ? result
		       : confirm(capture, driver.capture_begin_again(
						  stream, mode, graph, callback,
						  argument));
}

CUresult
route_capture_begin_to_graphics(CUstream stream,
				CUstreamCigCaptureParams *parameters)
{
	struct capture *capture;
	CUresult result =
		announce(stream, CU_STREAM_CAPTURE_MODE_RELAXED, &capture);
	return result != CUDA_SUCCESS
		       ? result
		       : confirm(capture, driver.capture_begin_to_graphics(
						  stream, parameters));
}

/* The capture that began on a stream, taken out of the list, or NULL. */
static struct capture *
detach(CUstream stream)
{
	struct stream_ref ref;
	return stream_ref_of_stream(stream, &ref) == CUDA_SUCCESS
		       ? capture_detach(&ref)
		       : NULL;
}

CUresult
route_capture_end_to_graphics(CUstream stream)
{
	struct capture *capture = detach(stream);
	CUresult result = driver.capture_end_to_graphics(stream);
	if (capture)
		capture_confirm(capture, result != CUDA_SUCCESS);
	return result;
}

CUresult
route_capture_end(CUstream stream, CUgraph *graph)
{
	struct capture *capture = detach(stream);
	CUresult result = driver.capture_end(stream, graph);
	if (!capture && (result == CUDA_SUCCESS ||
			 result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED))
		WARN_ONCE(
			"a stream capture began unseen, by a call that may be newer than this vrampool; if captures fail, set POOL_DISABLE=1");
	/* Some failures end the capture, and some leave it going. */
	if (capture)
		capture_confirm(capture, result != CUDA_SUCCESS &&
						 capture_includes(stream));
	DEVICE_FOR_EACH (device)
		pool_resume_after_capture(device->pool);
	return result;
}

bool
capture_watch_begin(struct capture_watch *watch, CUstream stream)
{
	*watch = (struct capture_watch){stream, detach(stream)};
	/* A stream that has only joined a capture neither begins nor ends it.
	 */
	if (!watch->capture && !capture_includes(stream))
		announce(stream, CU_STREAM_CAPTURE_MODE_RELAXED,
			 &watch->capture);
	return watch->capture;
}

void
capture_watch_end(const struct capture_watch *watch)
{
	CUstreamCaptureStatus status;
	capture_confirm(watch->capture,
			driver.stream_is_capturing(watch->stream, &status) ==
					CUDA_SUCCESS &&
				status != CU_STREAM_CAPTURE_STATUS_NONE);
}
