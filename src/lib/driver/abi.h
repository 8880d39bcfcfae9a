/*
 * abi.h: the types of the driver's functions that some of NVIDIA's headers
 * lack, because the ABI is hidden as old, or is newer than the header.
 */
#pragma once

#include <cudaTypedefs.h>

/* clang-format off */
struct CUctxCreateParams_st;
struct CUdevResourceDesc_st;
struct CUgraphEdgeData_st;
struct CUgraphNodeParams_st;
struct CUgreenCtx_st;
struct CUmulticastObjectProp_st;

#if CUDA_VERSION < 13010
typedef struct CUstreamCigCaptureParams_st CUstreamCigCaptureParams;
#endif
#if CUDA_VERSION < 13030
typedef void (*CUgraphRecaptureCallback)(void); /* It is only passed on. */
#endif

/* CUDA 13.5 names part of a device so. The low byte of the id is the device. */
#define LOCATION_IN_DEVICE 6

/* The start of CUgraphNodeParams, for the types of node that we read. */
struct graph_node_head {
	CUgraphNodeType type;
	int reserved[3];
	union {
		CUDA_MEM_ALLOC_NODE_PARAMS alloc;
		CUdeviceptr freed;
	};
};

typedef PFN_cuCtxCreate_v3020 PFN_cuCtxCreate_v2000;
typedef PFN_cuCtxDestroy_v4000 PFN_cuCtxDestroy_v2000;
typedef PFN_cuDevicePrimaryCtxRelease_v11000 PFN_cuDevicePrimaryCtxRelease_v7000;
typedef PFN_cuDevicePrimaryCtxReset_v11000 PFN_cuDevicePrimaryCtxReset_v7000;
typedef PFN_cuIpcOpenMemHandle_v11000 PFN_cuIpcOpenMemHandle_v4010;
typedef PFN_cuStreamDestroy_v4000 PFN_cuStreamDestroy_v2000;
typedef CUresult (*PFN_cuStreamBeginCapture_v10000)(CUstream);

typedef CUresult (*PFN_cuMulticastCreate_v12010)(CUmemGenericAllocationHandle *, const struct CUmulticastObjectProp_st *);
typedef CUresult (*PFN_cuMulticastBindMem_v12010)(CUmemGenericAllocationHandle, size_t, CUmemGenericAllocationHandle, size_t, size_t, unsigned long long);
typedef CUresult (*PFN_cuMulticastBindAddr_v12010)(CUmemGenericAllocationHandle, size_t, CUdeviceptr, size_t, unsigned long long);
typedef CUresult (*PFN_cuMulticastUnbind_v12010)(CUmemGenericAllocationHandle, CUdevice, size_t, size_t);
typedef CUresult (*PFN_cuGraphAddNode_v12020)(CUgraphNode *, CUgraph, const CUgraphNode *, size_t, struct CUgraphNodeParams_st *);
typedef CUresult (*PFN_cuGraphAddNode_v12030)(CUgraphNode *, CUgraph, const CUgraphNode *, const struct CUgraphEdgeData_st *, size_t, struct CUgraphNodeParams_st *);
typedef CUresult (*PFN_cuStreamBeginCaptureToGraph_v12030)(CUstream, CUgraph, const CUgraphNode *, const struct CUgraphEdgeData_st *, size_t, CUstreamCaptureMode);
typedef CUresult (*PFN_cuGreenCtxCreate_v12040)(struct CUgreenCtx_st **, struct CUdevResourceDesc_st *, CUdevice, unsigned);
typedef CUresult (*PFN_cuGreenCtxDestroy_v12040)(struct CUgreenCtx_st *);
typedef CUresult (*PFN_cuCtxFromGreenCtx_v12040)(CUcontext *, struct CUgreenCtx_st *);
typedef CUresult (*PFN_cuGreenCtxStreamCreate_v12050)(CUstream *, struct CUgreenCtx_st *, unsigned, int);
typedef CUresult (*PFN_cuStreamGetCtx_v12050)(CUstream, CUcontext *, struct CUgreenCtx_st **);
typedef CUresult (*PFN_cuCtxCreate_v12050)(CUcontext *, struct CUctxCreateParams_st *, unsigned, CUdevice);
typedef CUresult (*PFN_cuCtxRecordEvent_v12050)(CUcontext, CUevent);

typedef CUresult (*PFN_cuMemSetMemPool_v13000)(CUmemLocation *, CUmemAllocationType, CUmemoryPool);
typedef CUresult (*PFN_cuMulticastBindMem_v13010)(CUmemGenericAllocationHandle, CUdevice, size_t, CUmemGenericAllocationHandle, size_t, size_t, unsigned long long);
typedef CUresult (*PFN_cuMulticastBindAddr_v13010)(CUmemGenericAllocationHandle, CUdevice, size_t, CUdeviceptr, size_t, unsigned long long);
typedef CUresult (*PFN_cuStreamBeginCaptureToCig_v13010)(CUstream, CUstreamCigCaptureParams *);
typedef CUresult (*PFN_cuStreamEndCaptureToCig_v13010)(CUstream);
typedef CUresult (*PFN_cuStreamBeginRecaptureToGraph_v13030)(CUstream, CUstreamCaptureMode, CUgraph, CUgraphRecaptureCallback, void *);
typedef CUresult (*PFN_cuLogicalEndpointBindMem_v13030)(cuuint32_t, CUdevice, cuuint64_t, CUmemGenericAllocationHandle, cuuint64_t, cuuint64_t, unsigned long long);
typedef CUresult (*PFN_cuLogicalEndpointBindAddr_v13030)(cuuint32_t, CUdevice, cuuint64_t, void *, cuuint64_t, unsigned long long);
typedef CUresult (*PFN_cuLogicalEndpointUnbind_v13030)(cuuint32_t, CUdevice, cuuint64_t, cuuint64_t);
typedef CUresult (*PFN_cuLogicalEndpointDestroy_v13030)(cuuint32_t);
typedef PFN_cuGraphAddNode_v12030 PFN_cuGraphAddNode_v13040;
/* clang-format on */
