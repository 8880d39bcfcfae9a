/*
 * nvml.c: the stand-in for NVML. Like NVIDIA's, it sees every card whatever
 * CUDA_VISIBLE_DEVICES says, and starts no CUDA, so the caller may still fork.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "../simgpu.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#define EXPORTED __attribute__((visibility("default")))

#define TRY(call)                                                              \
	do {                                                                   \
		int tried = (call);                                            \
		if (tried)                                                     \
			return tried;                                          \
	} while (0)

enum status {
	SUCCESS = 0,
	UNINITIALIZED = 1,
	INVALID_ARGUMENT = 2,
	NOT_SUPPORTED = 3,
	NOT_FOUND = 6,
	INSUFFICIENT_SIZE = 7,
	DRIVER_NOT_LOADED = 9,
	VERSION_MISMATCH = 25,
};

struct memory_v1 {
	unsigned long long total, free, used;
};

struct memory_v2 {
	unsigned version;
	unsigned long long total, reserved, free, used;
};

struct process_v1 {
	unsigned pid;
	unsigned long long used_bytes;
};

struct process_v2 {
	struct process_v1 common;
	unsigned gpu_instance, compute_instance;
};

#define FIELD_LINK_COUNT 91
#define TYPE_UNSIGNED 1

struct field {
	unsigned id, scope;
	long long time_us, latency_us;
	int type, status;
	unsigned long long value;
};

static atomic_int starts;

EXPORTED int
nvmlInit_v2(void)
{
	if (simgpu_card_count() == 0)
		return DRIVER_NOT_LOADED;
	starts++;
	return SUCCESS;
}

EXPORTED int
nvmlInit(void)
{
	return nvmlInit_v2();
}

EXPORTED int
nvmlInitWithFlags(unsigned flags)
{
	(void)flags;
	return nvmlInit_v2();
}

EXPORTED int
nvmlShutdown(void)
{
	if (starts == 0)
		return UNINITIALIZED;
	starts--;
	return SUCCESS;
}

EXPORTED const char *
nvmlErrorString(int status)
{
	switch (status) {
	case SUCCESS:
		return "success";
	case UNINITIALIZED:
		return "NVML is not initialised";
	case NOT_SUPPORTED:
		return "not supported by the simulated GPU";
	case DRIVER_NOT_LOADED:
		return "the driver is not loaded";
	default:
		return "an argument is not valid";
	}
}

static int
check(const void *answer)
{
	if (starts == 0)
		return UNINITIALIZED;
	return answer ? SUCCESS : INVALID_ARGUMENT;
}

static int
give_text(char *answer, unsigned capacity, const char *text)
{
	TRY(check(answer));
	if (strlen(text) >= capacity)
		return INSUFFICIENT_SIZE;
	snprintf(answer, capacity, "%s", text);
	return SUCCESS;
}

EXPORTED int
nvmlSystemGetDriverVersion(char *text, unsigned capacity)
{
	return give_text(text, capacity, "580.0.0");
}

EXPORTED int
nvmlSystemGetCudaDriverVersion_v2(int *version)
{
	return cuDriverGetVersion(version) ? INVALID_ARGUMENT : SUCCESS;
}

EXPORTED int
nvmlDeviceGetCount_v2(unsigned *count)
{
	TRY(check(count));
	*count = (unsigned)simgpu_card_count();
	return SUCCESS;
}

/* A handle is the card's number, plus one. */
EXPORTED int
nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *handle)
{
	TRY(check(handle));
	if (index >= (unsigned)simgpu_card_count())
		return INVALID_ARGUMENT;
	*handle = index + 1;
	return SUCCESS;
}

static int
read_card(uintptr_t handle, const void *answer, struct simgpu_card *card)
{
	TRY(check(answer));
	if (handle == 0 || handle > (uintptr_t)simgpu_card_count())
		return INVALID_ARGUMENT;
	simgpu_read_card((int)handle - 1, card);
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *handle)
{
	TRY(check(uuid ? handle : NULL));
	struct simgpu_card card;
	for (uintptr_t next = 1; !read_card(next, handle, &card); next++) {
		if (strcasecmp(card.uuid, uuid) == 0) {
			*handle = next;
			return SUCCESS;
		}
	}
	return NOT_FOUND;
}

/* Card 0 is on bus 1. The domain before the bus may have any width. */
EXPORTED int
nvmlDeviceGetHandleByPciBusId_v2(const char *id, uintptr_t *handle)
{
	TRY(check(id ? handle : NULL));
	const char *colon = strchr(id, ':');
	unsigned bus = colon ? (unsigned)strtoul(colon + 1, NULL, 16) : 0;
	return nvmlDeviceGetHandleByIndex_v2(bus - 1, handle) ? NOT_FOUND
							      : SUCCESS;
}

EXPORTED int
nvmlDeviceGetIndex(uintptr_t handle, unsigned *index)
{
	struct simgpu_card card;
	TRY(read_card(handle, index, &card));
	*index = (unsigned)handle - 1;
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetName(uintptr_t handle, char *text, unsigned capacity)
{
	struct simgpu_card card;
	TRY(read_card(handle, text, &card));
	return give_text(text, capacity, "Simulated GPU");
}

EXPORTED int
nvmlDeviceGetUUID(uintptr_t handle, char *text, unsigned capacity)
{
	struct simgpu_card card;
	TRY(read_card(handle, text, &card));
	return give_text(text, capacity, card.uuid);
}

EXPORTED int
nvmlDeviceGetMemoryInfo(uintptr_t handle, struct memory_v1 *memory)
{
	struct simgpu_card card;
	TRY(read_card(handle, memory, &card));
	memory->total = card.total_bytes;
	memory->free = card.total_bytes - card.used_bytes;
	memory->used = card.used_bytes;
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetMemoryInfo_v2(uintptr_t handle, struct memory_v2 *memory)
{
	struct memory_v1 plain;
	TRY(check(memory));
	TRY(nvmlDeviceGetMemoryInfo(handle, &plain));
	if (memory->version != (sizeof(*memory) | 2U << 24))
		return VERSION_MISMATCH;
	*memory = (struct memory_v2){memory->version, plain.total, 0,
				     plain.free, plain.used};
	return SUCCESS;
}

static int
list_processes(uintptr_t handle, unsigned *count, char *rows, size_t row_bytes)
{
	struct simgpu_card card;
	TRY(read_card(handle, count, &card));
	unsigned capacity = rows ? *count : 0;
	*count = 0;
	struct simgpu_user user = {0};
	for (; simgpu_next_user((int)handle - 1, &user); ++*count) {
		struct process_v2 row = {
			{(unsigned)user.pid, user.used_bytes}, ~0U, ~0U};
		if (*count < capacity)
			memcpy(rows + *count * row_bytes, &row, row_bytes);
	}
	return *count > capacity ? INSUFFICIENT_SIZE : SUCCESS;
}

#define LISTS_PROCESSES(suffix, row)                                           \
	EXPORTED int nvmlDeviceGetComputeRunningProcesses##suffix(             \
		uintptr_t handle, unsigned *count, void *rows)                 \
	{                                                                      \
		return list_processes(handle, count, rows, sizeof(row));       \
	}

LISTS_PROCESSES(, struct process_v1)
LISTS_PROCESSES(_v2, struct process_v2)
LISTS_PROCESSES(_v3, struct process_v2)

#define ANSWERS(name, value)                                                   \
	EXPORTED int name(uintptr_t handle, unsigned *answer)                  \
	{                                                                      \
		struct simgpu_card card;                                       \
		TRY(read_card(handle, answer, &card));                         \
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
	TRY(read_card(handle, version, &card));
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
	TRY(read_card(handle, fields, &card));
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
