/* newer_types.h: the types in entry_points.inc that older headers lack. */
#pragma once

#include <cuda.h>

struct CUctxCreateParams_st;
struct CUdevResourceDesc_st;
struct CUdevResource_st;
struct CUgraphEdgeData_st;
struct CUgreenCtx_st;
struct CUstreamCigCaptureParams_st;

/* CUgraphRecaptureCallback. The last argument is a CUgraphRecaptureStatus. */
typedef CUresult (*recapture_callback)(void *, CUgraphNode,
				       const CUgraphNodeParams *,
				       const CUgraphNodeParams *, unsigned);
