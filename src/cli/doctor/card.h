/*
 * card.h: the driver and the card that a worker examines. The driver is opened
 * at run time, so the command starts on a machine without one.
 */
#pragma once

#include <cuda.h>

#include "cli/doctor/checks.h"

/* cuda.h turns each name into that of the ABI which it declares. */
/* clang-format off */
#define CARD_FUNCTIONS(X) \
	X(cuCtxEnablePeerAccess) X(cuCtxSetCurrent) X(cuCtxSynchronize) \
	X(cuDeviceCanAccessPeer) X(cuDeviceGetAttribute) X(cuDeviceGetCount) \
	X(cuDeviceGetDefaultMemPool) X(cuDeviceGetGraphMemAttribute) \
	X(cuDeviceGetName) X(cuDeviceGraphMemTrim) X(cuDevicePrimaryCtxReset) \
	X(cuDevicePrimaryCtxRetain) X(cuDeviceTotalMem) X(cuDriverGetVersion) \
	X(cuEventCreate) X(cuEventQuery) X(cuEventRecord) X(cuEventSynchronize) \
	X(cuGetErrorName) X(cuGraphDestroy) X(cuGraphExecDestroy) \
	X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuInit) \
	X(cuIpcCloseMemHandle) X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) \
	X(cuLaunchKernel) X(cuLaunchKernelEx) \
	X(cuMemAddressFree) X(cuMemAddressReserve) X(cuMemAlloc) \
	X(cuMemAllocAsync) X(cuMemAllocFromPoolAsync) X(cuMemCreate) X(cuMemFree) \
	X(cuMemFreeAsync) X(cuMemGetAccess) X(cuMemGetAddressRange) \
	X(cuMemGetAllocationGranularity) X(cuMemGetInfo) X(cuMemMap) \
	X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolGetAttribute) \
	X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo) X(cuMemRelease) \
	X(cuMemSetAccess) X(cuMemUnmap) X(cuMemcpy2D) X(cuMemcpy3D) X(cuMemcpyDtoD) \
	X(cuMemcpyDtoDAsync) X(cuMemcpyDtoH) X(cuMemcpyHtoDAsync) \
	X(cuMemcpyDtoHAsync) X(cuMemFreeHost) X(cuMemHostAlloc) \
	X(cuMemsetD8) X(cuMemsetD8Async) \
	X(cuModuleGetFunction) X(cuModuleLoadData) X(cuPointerGetAttribute) \
	X(cuPointerSetAttribute) X(cuStreamBeginCapture) X(cuStreamCreate) \
	X(cuStreamEndCapture) X(cuStreamQuery) X(cuStreamSynchronize) \
	X(cuStreamWaitEvent) X(cuThreadExchangeStreamCaptureMode)
/* clang-format on */

/* A function that the driver lacks returns CUDA_ERROR_NOT_SUPPORTED. */
struct card {
#define CARD_MEMBER(name) __typeof__(name) *(name);
	CARD_FUNCTIONS(CARD_MEMBER)
#undef CARD_MEMBER
	/* The oldest headers that we build with do not declare this one. */
	CUresult (*record_context)(CUcontext context, CUevent event);
	/* The form that tells MIG instances apart, whatever the headers. */
	CUresult (*get_uuid)(CUuuid *uuid, CUdevice device);
	/* The simulator's controls; NULL on a real card. */
	CUresult (*set_pace)(CUstream stream, int pace);
	uint64_t (*modelled_ns)(void);

	int ordinal;
	int other_ordinal; /* A peer if there is one. -1 with one card. */
	CUcontext context;
	struct card_facts facts;
};

extern struct card card;

/* Makes the card's primary context current. Returns NULL, or why it cannot. */
const char *card_open(int ordinal);

const char *card_error_name(CUresult result);

/* Of pages on the card, with no flags. */
CUmemAllocationProp card_page_properties(void);

/* Of the host pages that a spill would create. With none, it has no location.
 */
CUmemAllocationProp card_host_page_properties(void);
