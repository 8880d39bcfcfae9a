/* other.c: the version, the messages, and the calls that are refused. */
#include <stdio.h>

#include "api.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* Frameworks refuse an NCCL that is older than the one they were built with. */
EXPORTED int
ncclGetVersion(int *version)
{
	*version = 29900;
	return NCCL_SUCCESS;
}

EXPORTED const char *
ncclGetErrorString(enum nccl_status status)
{
	switch (status) {
	case NCCL_SUCCESS:
		return "no error";
	case NCCL_CUDA_ERROR:
		return "a call to the simulated driver failed";
	case NCCL_SYSTEM_ERROR:
		return "the memory that the ranks share cannot be made or opened";
	case NCCL_INVALID_ARGUMENT:
		return "an argument is invalid, or not supported by the simulated GPU";
	case NCCL_REMOTE_ERROR:
		return "another rank has aborted";
	default:
		return "the usage is invalid, or not supported by the simulated GPU";
	}
}

EXPORTED const char *
ncclGetLastError(void)
{
	return "";
}

#define REFUSES(name)                                                          \
	EXPORTED int name(void)                                                \
	{                                                                      \
		fputs("simgpu: " #name " is not supported\n", stderr);         \
		return NCCL_INVALID_USAGE;                                     \
	}

REFUSES(ncclAllGatherConfig)
REFUSES(ncclAllReduceConfig)
REFUSES(ncclAlltoAll)
REFUSES(ncclAlltoAllConfig)
REFUSES(ncclBroadcastConfig)
REFUSES(ncclCommDeregister)
REFUSES(ncclCommGetUniqueId)
REFUSES(ncclCommGrow)
REFUSES(ncclCommInitRankScalable)
REFUSES(ncclCommMemStats)
REFUSES(ncclCommRegister)
REFUSES(ncclCommResume)
REFUSES(ncclCommRevoke)
REFUSES(ncclCommShrink)
REFUSES(ncclCommSplit)
REFUSES(ncclCommSuspend)
REFUSES(ncclCommWindowDeregister)
REFUSES(ncclCommWindowRegister)
REFUSES(ncclDevCommCreate)
REFUSES(ncclDevCommDestroy)
REFUSES(ncclGather)
REFUSES(ncclGatherConfig)
REFUSES(ncclGetLsaMultimemDevicePointer)
REFUSES(ncclGetMultimemDeviceLeInfo)
REFUSES(ncclGetPeerDeviceLeInfo)
REFUSES(ncclGetPeerDevicePointer)
REFUSES(ncclGroupSimulateEnd)
REFUSES(ncclMemAlloc)
REFUSES(ncclMemFree)
REFUSES(ncclPutSignal)
REFUSES(ncclRecv)
REFUSES(ncclRedOpCreatePreMulSum)
REFUSES(ncclRedOpDestroy)
REFUSES(ncclReduceConfig)
REFUSES(ncclReduceScatterConfig)
REFUSES(ncclSend)
REFUSES(ncclSetEncryption)
REFUSES(ncclSignal)
REFUSES(ncclWaitSignal)
REFUSES(ncclWinGetUserPtr)
