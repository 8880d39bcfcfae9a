#include "driver/nvml.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork_gate.h"

#define LOAD_WAIT_MS 3000
#define PROCESS_LIMIT 2048

/* The kernel gives its first PID namespace this number. */
#define HOST_NAMESPACE_INODE 0xeffffffc

#define CARD_PREFIX "GPU-"
#define INSTANCE_PREFIX "MIG-"
#define PREFIX_LENGTH 4

static int (*find_card)(const char *uuid, void **card);
static int (*list_processes)(void *card, unsigned *count,
			     struct nvml_process *processes);
static atomic_bool is_usable;
static atomic_bool is_settled;

atomic_bool nvml_is_expected;

void
nvml_load(void)
{
	fork_gate_enter();
	void *library = dlopen(NVML_SONAME, RTLD_LAZY | RTLD_NODELETE);
	fork_gate_leave();
	if (library) {
		int (*start)(void) = dlsym(library, "nvmlInit_v2");
		find_card = dlsym(library, "nvmlDeviceGetHandleByUUID");
		list_processes = dlsym(
			library, "nvmlDeviceGetComputeRunningProcesses_v3");
		is_usable =
			start && find_card && list_processes && start() == 0;
	}
	is_settled = true;
}

void
nvml_await(void)
{
	/* The caller may hold the loader's lock, which that thread needs. */
	static atomic_bool has_given_up;
	uint64_t deadline_ms = clock_now_ms() + LOAD_WAIT_MS;
	while (!is_settled && !has_given_up) {
		clock_sleep_us(200);
		has_given_up = clock_now_ms() > deadline_ms;
	}
}

/* CUDA does not say whether its UUID is a whole card's or a MIG instance's. */
static bool
find_card_or_instance(const char *uuid, void **card)
{
	if (find_card(uuid, card) == 0)
		return true;
	char name[96];
	snprintf(name, sizeof(name), INSTANCE_PREFIX "%s",
		 uuid + PREFIX_LENGTH);
	return find_card(name, card) == 0;
}

void
nvml_rename_card(char *uuid)
{
	if (strncmp(uuid, INSTANCE_PREFIX, PREFIX_LENGTH) == 0)
		for (int i = 0; i < PREFIX_LENGTH; i++)
			uuid[i] = CARD_PREFIX[i];
}

/* The caller frees the list. */
static struct nvml_process *
read_processes(const char *uuid, unsigned *count)
{
	void *card;
	struct nvml_process *processes = NULL;
	*count = PROCESS_LIMIT;
	if (is_usable && *uuid && find_card_or_instance(uuid, &card))
		processes = malloc(*count * sizeof(*processes));
	if (!processes || list_processes(card, count, processes) != 0)
		*count = 0;
	return processes;
}

static int
compare_use(const void *left, const void *right)
{
	const struct nvml_process *a = left, *b = right;
	return (a->used_bytes < b->used_bytes) -
	       (a->used_bytes > b->used_bytes);
}

int
nvml_largest_others(const char *uuid, struct nvml_process *largest, int limit)
{
	unsigned count;
	struct nvml_process *processes = read_processes(uuid, &count);
	bool knows_us = false;
	int found = 0;
	if (count > 0)
		qsort(processes, count, sizeof(*processes), compare_use);
	for (unsigned i = 0; i < count; i++) {
		if (processes[i].pid == (unsigned)getpid())
			knows_us = true;
		else if (processes[i].used_bytes != ~0ull && found < limit)
			largest[found++] = processes[i];
	}
	free(processes);
	return knows_us || (found > 0 && nvml_has_host_pid()) ? found : 0;
}

bool
nvml_read_rows(const char *uuid, struct nvml_rows *rows)
{
	unsigned count;
	struct nvml_process *processes = read_processes(uuid, &count);
	rows->count = 0;

	/* No context is free of charge, so 0 is unknown too. */
	unsigned pid = (unsigned)getpid();
	for (unsigned i = 0; i < count && rows->count < NVML_ROW_LIMIT; i++) {
		unsigned long long bytes = processes[i].used_bytes;
		if (processes[i].pid == pid && bytes != 0 && bytes != ~0ull)
			rows->used_bytes[rows->count++] = bytes;
	}
	free(processes);
	return rows->count > 0;
}

bool
nvml_has_host_pid(void)
{
	struct stat status;
	return stat("/proc/self/ns/pid", &status) == 0 &&
	       status.st_ino == HOST_NAMESPACE_INODE;
}
