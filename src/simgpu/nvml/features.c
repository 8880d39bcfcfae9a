/* features.c: what every card has, and what none has. */
#include <string.h>

#include "call.h"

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
		struct simgpu_card card;                                       \
		TRY(call_read_card(handle, answer, &card));                    \
		*answer = (value);                                             \
		return SUCCESS;                                                \
	}

ANSWERS(nvmlDeviceGetCurrPcieLinkGeneration, 4)
ANSWERS(nvmlDeviceGetCurrPcieLinkWidth, 16)

/* The answer starts with its own size. All zeros say that there is no fabric.
 */
EXPORTED int
nvmlDeviceGetGpuFabricInfoV(uintptr_t handle, unsigned *version)
{
	struct simgpu_card card;
	TRY(call_read_card(handle, version, &card));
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
	struct simgpu_card card;
	TRY(call_read_card(handle, fields, &card));
	for (int i = 0; i < count; i++) {
		fields[i].type = TYPE_UNSIGNED;
		fields[i].value = 0;
		fields[i].status = fields[i].id == FIELD_LINK_COUNT
					   ? SUCCESS
					   : NOT_SUPPORTED;
	}
	return SUCCESS;
}

/* The cards have no MIG, NVLink or sensors. */
#define REFUSES(name)                                                          \
	EXPORTED int name(void)                                                \
	{                                                                      \
		return NOT_SUPPORTED;                                          \
	}

REFUSES(nvmlDeviceGetMigMode)
REFUSES(nvmlDeviceGetNvLinkRemoteDeviceType)
REFUSES(nvmlDeviceGetNvLinkRemotePciInfo_v2)
REFUSES(nvmlDeviceGetNvLinkState)
REFUSES(nvmlDeviceGetUtilizationRates)
