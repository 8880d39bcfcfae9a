/* The calls that begin and end a stream capture. */
#include "driver/capture.h"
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
route_capture_end(CUstream stream, CUgraph *graph)
{
	struct stream_ref ref;
	CUresult result = stream_ref_of_stream(stream, &ref);
	if (result != CUDA_SUCCESS)
		return result;
	struct capture *capture = capture_detach(&ref);
	result = driver.capture_end(stream, graph);
	/* Some failures end the capture, and some leave it going. */
	if (capture)
		capture_confirm(capture, result != CUDA_SUCCESS &&
						 capture_includes(stream));
	return result;
}
