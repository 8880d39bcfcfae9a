/* The simulated NVML, and what a context costs. */
#include <unistd.h>

#include "support.h"

#define INSUFFICIENT_SIZE 7
#define VERSION_MISMATCH 25

struct memory {
	unsigned long long total, free, used;
};

struct memory_v2 {
	unsigned version;
	unsigned long long total, reserved, free, used;
};

struct process {
	unsigned pid;
	unsigned long long used;
	unsigned instances[2];
};

int nvmlInit_v2(void);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **card);
int nvmlDeviceGetHandleByUUID(const char *uuid, void **card);
int nvmlDeviceGetUUID(void *card, char *uuid, unsigned capacity);
int nvmlDeviceGetMemoryInfo(void *card, struct memory *memory);
int nvmlDeviceGetMemoryInfo_v2(void *card, struct memory_v2 *memory);
int nvmlDeviceGetComputeRunningProcesses_v3(void *card, unsigned *count,
					    struct process *processes);

static void *
open_card(unsigned index)
{
	void *card;
	OK(nvmlInit_v2());
	OK(nvmlDeviceGetHandleByIndex_v2(index, &card));
	return card;
}

static void
it_sees_every_card_and_shares_their_uuids(void)
{
	setenv("SIMGPU_CARDS", "1G,2G", 1);
	void *card = open_card(1);
	void *same;
	char uuid[96];
	OK(nvmlDeviceGetUUID(card, uuid, sizeof(uuid)));
	OK(nvmlDeviceGetHandleByUUID(uuid, &same));
	assert_ptr_equal(same, card);

	setenv("CUDA_VISIBLE_DEVICES", uuid, 1);
	start("1G,2G");
	allocate(GIB + PAGE);
	unsigned count;
	OK(nvmlDeviceGetCount_v2(&count));
	assert_int_equal(count, 2);
	struct memory memory;
	OK(nvmlDeviceGetMemoryInfo(card, &memory));
	assert_int_equal(memory.used, GIB + PAGE);
	assert_int_equal(memory.free, GIB - PAGE);

	struct memory_v2 newer = {0};
	assert_int_equal(nvmlDeviceGetMemoryInfo_v2(card, &newer),
			 VERSION_MISMATCH);
	newer.version = sizeof(newer) | 2U << 24;
	OK(nvmlDeviceGetMemoryInfo_v2(card, &newer));
	assert_int_equal(newer.total, 2 * GIB);
	assert_int_equal(newer.used, memory.used);
}

static void
use_and_find_self(void)
{
	start("1G");
	allocate(PAGE);
	void *card = open_card(0);
	unsigned count = 0;
	struct process process;
	assert_int_equal(
		nvmlDeviceGetComputeRunningProcesses_v3(card, &count, NULL),
		INSUFFICIENT_SIZE);
	assert_int_equal(count, 1);
	OK(nvmlDeviceGetComputeRunningProcesses_v3(card, &count, &process));
	assert_int_equal(process.pid, getpid());
	assert_int_equal(process.used, 300 * MIB + PAGE);
}

static void
a_process_is_listed_with_its_context_while_it_lives(void)
{
	char folder[] = "/tmp/simgpu-XXXXXX";
	assert_non_null(mkdtemp(folder));
	setenv("SIMGPU_STATE", folder, 1);
	setenv("SIMGPU_CARDS", "1G", 1);
	setenv("SIMGPU_CONTEXT_BYTES", "300M", 1);
	/* NVML starts no CUDA, so a child still can. */
	void *card = open_card(0);
	join(spawn(use_and_find_self));
	unsigned count = 0;
	OK(nvmlDeviceGetComputeRunningProcesses_v3(card, &count, NULL));
	assert_int_equal(count, 0);

	OK(chdir(folder));
	OK(unlink("simgpu-cards"));
	OK(rmdir(folder));
}

static void
a_context_needs_room_and_gives_it_back(void)
{
	setenv("SIMGPU_CONTEXT_BYTES", "600M", 1);
	start("1G");
	CUcontext second;
	assert_int_equal(simgpu_used_bytes(0), 600 * MIB);
	OK(cuDevicePrimaryCtxRelease(0));
	assert_int_equal(simgpu_used_bytes(0), 0);
	create(GIB / 2);
	FAILS(cuDevicePrimaryCtxRetain(&second, 0), OUT_OF_MEMORY);
}

static void
it_can_be_denied_while_cuda_works(void)
{
	setenv("SIMGPU_DENY", "nvml", 1);
	assert_int_not_equal(nvmlInit_v2(), 0);
	start("1G");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		ISOLATED(it_sees_every_card_and_shares_their_uuids),
		ISOLATED(a_process_is_listed_with_its_context_while_it_lives),
		ISOLATED(a_context_needs_room_and_gives_it_back),
		ISOLATED(it_can_be_denied_while_cuda_works),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
