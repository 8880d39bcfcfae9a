/* memory.c: how much of a card is in use, and by which processes. */
#include <string.h>

#include "call.h"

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

EXPORTED int
nvmlDeviceGetMemoryInfo(uintptr_t handle, struct memory_v1 *memory)
{
	struct simgpu_card card;
	TRY(call_read_card(handle, memory, &card));
	memory->total = card.total_bytes;
	memory->free = card.total_bytes - card.used_bytes;
	memory->used = card.used_bytes;
	return SUCCESS;
}

EXPORTED int
nvmlDeviceGetMemoryInfo_v2(uintptr_t handle, struct memory_v2 *memory)
{
	struct memory_v1 plain;
	TRY(call_check(memory));
	TRY(nvmlDeviceGetMemoryInfo(handle, &plain));
	if (memory->version != (sizeof(*memory) | 2U << 24))
		return VERSION_MISMATCH;
	*memory = (struct memory_v2){memory->version, plain.total, 0,
				     plain.free, plain.used};
	return SUCCESS;
}

/* A test's function, which runs around each reading of the processes. */
static void (*_Atomic observer)(struct process_v2 *row);

/*
 * `observe` is called with NULL before and after a list is read, and with each
 * row, which it may change. So a test can act while a slow driver answers, or
 * show the process ids of another PID namespace.
 */
EXPORTED void
simgpu_nvml_observe(void (*observe)(struct process_v2 *row))
{
	observer = observe;
}

static void
tell_observer(struct process_v2 *row)
{
	void (*observe)(struct process_v2 *) = observer;
	if (observe)
		observe(row);
}

static int
list_processes(uintptr_t handle, unsigned *count, char *rows, size_t row_bytes)
{
	TRY(call_check_query(handle, count));
	unsigned capacity = rows ? *count : 0;
	*count = 0;
	struct simgpu_user user = {0};
	tell_observer(NULL);
	for (; simgpu_next_user((int)handle - 1, &user); ++*count) {
		struct process_v2 row = {
			{(unsigned)user.pid, user.used_bytes}, ~0U, ~0U};
		tell_observer(&row);
		if (*count < capacity)
			memcpy(rows + *count * row_bytes, &row, row_bytes);
	}
	tell_observer(NULL);
	return *count > capacity ? INSUFFICIENT_SIZE : SUCCESS;
}

/* No process draws graphics or goes through MPS. */
static int
list_none(uintptr_t handle, unsigned *count)
{
	TRY(call_check_query(handle, count));
	*count = 0;
	return SUCCESS;
}

#define LISTS_NONE(name)                                                       \
	EXPORTED int name(uintptr_t handle, unsigned *count, void *rows)       \
	{                                                                      \
		(void)rows;                                                    \
		return list_none(handle, count);                               \
	}

#define LISTS_PROCESSES(suffix, row)                                           \
	EXPORTED int nvmlDeviceGetComputeRunningProcesses##suffix(             \
		uintptr_t handle, unsigned *count, void *rows)                 \
	{                                                                      \
		return list_processes(handle, count, rows, sizeof(row));       \
	}                                                                      \
	LISTS_NONE(nvmlDeviceGetGraphicsRunningProcesses##suffix)              \
	LISTS_NONE(nvmlDeviceGetMPSComputeRunningProcesses##suffix)

LISTS_PROCESSES(, struct process_v1)
LISTS_PROCESSES(_v2, struct process_v2)
LISTS_PROCESSES(_v3, struct process_v2)
