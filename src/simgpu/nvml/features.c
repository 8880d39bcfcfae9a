/* features.c: what every card has, and what none has. */
#include <string.h>

#include "call.h"

#define COMPUTE_MODE_DEFAULT 0
#define FIELD_LINK_COUNT 91
#define TYPE_UNSIGNED 1

struct field {
	unsigned id, scope;
	long long time_us, latency_us;
	int type, status;
	unsigned long long value;
};

#define ANSWERS(name, value)                                                   \
	EXPORTED int name(uintptr_t handle, unsigned *answer)                  \
	{                                                                      \
		TRY(call_check_query(handle, answer));                         \
		*answer = (value);                                             \
		return SUCCESS;                                                \
	}

ANSWERS(nvmlDeviceGetCurrPcieLinkGeneration, 4)
ANSWERS(nvmlDeviceGetCurrPcieLinkWidth, 16)
ANSWERS(nvmlDeviceGetComputeMode, COMPUTE_MODE_DEFAULT)
ANSWERS(nvmlDeviceGetMaxMigDeviceCount, 0)
ANSWERS(nvmlDeviceIsMigDeviceHandle, false)

/* The driver says the same, but asking it would start CUDA. */
EXPORTED int
nvmlDeviceGetCudaComputeCapability(uintptr_t handle, int *major, int *minor)
{
	TRY(call_check_query(handle, major));
	TRY(call_check(minor));
	*major = 8;
	*minor = 0;
	return SUCCESS;
}

/* The answer starts with its own size. All zeros mean no fabric. */
EXPORTED int
nvmlDeviceGetGpuFabricInfoV(uintptr_t handle, unsigned *version)
{
	TRY(call_check_query(handle, version));
	size_t size = *version & 0xffffff;
	if (size < sizeof(*version))
		return VERSION_MISMATCH;
	memset(version + 1, 0, size - sizeof(*version));
	return SUCCESS;
}

/* The one field that the cards have is their count of NVLinks: none. */
EXPORTED int
nvmlDeviceGetFieldValues(uintptr_t handle, int count, struct field *fields)
{
	TRY(call_check_query(handle, fields));
	for (int i = 0; i < count; i++) {
		fields[i].type = TYPE_UNSIGNED;
		fields[i].value = 0;
		fields[i].status = fields[i].id == FIELD_LINK_COUNT
					   ? SUCCESS
					   : NOT_SUPPORTED;
	}
	return SUCCESS;
}

/* Each of these takes a card first, and leaves its other arguments unread. */
#define REFUSES(name)                                                          \
	EXPORTED int name(uintptr_t handle)                                    \
	{                                                                      \
		TRY(call_check_card(handle));                                  \
		return NOT_SUPPORTED;                                          \
	}

/* The cards have no MIG or NVLink. */
REFUSES(nvmlDeviceGetComputeInstanceId)
REFUSES(nvmlDeviceGetDeviceHandleFromMigDeviceHandle)
REFUSES(nvmlDeviceGetGpuInstanceId)
REFUSES(nvmlDeviceGetMigDeviceHandleByIndex)
REFUSES(nvmlDeviceGetMigMode)
REFUSES(nvmlDeviceGetNvLinkRemoteDeviceType)
REFUSES(nvmlDeviceGetNvLinkRemotePciInfo_v2)
REFUSES(nvmlDeviceGetNvLinkState)

/* Nothing takes time or power, so any reading would be invented. */
REFUSES(nvmlDeviceGetClockInfo)
REFUSES(nvmlDeviceGetDecoderUtilization)
REFUSES(nvmlDeviceGetEncoderUtilization)
REFUSES(nvmlDeviceGetFanSpeed)
REFUSES(nvmlDeviceGetMaxClockInfo)
REFUSES(nvmlDeviceGetPcieThroughput)
REFUSES(nvmlDeviceGetPerformanceState)
REFUSES(nvmlDeviceGetPowerManagementLimit)
REFUSES(nvmlDeviceGetPowerUsage)
REFUSES(nvmlDeviceGetProcessUtilization)
REFUSES(nvmlDeviceGetTemperature)
REFUSES(nvmlDeviceGetTemperatureV)
REFUSES(nvmlDeviceGetUtilizationRates)

/* There is no board, display or kernel module to describe. */
REFUSES(nvmlDeviceGetBAR1MemoryInfo)
REFUSES(nvmlDeviceGetDisplayActive)
REFUSES(nvmlDeviceGetDisplayMode)
REFUSES(nvmlDeviceGetDriverModel)
REFUSES(nvmlDeviceGetDriverModel_v2)
REFUSES(nvmlDeviceGetPersistenceMode)
REFUSES(nvmlDeviceGetSerial)
REFUSES(nvmlDeviceGetTotalEccErrors)
