#include "driver/nvml.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork_gate.h"

#define LOAD_WAIT_MS 3000
#define PROCESS_LIMIT 2048

static int (*find_card)(const char *uuid, void **card);
static int (*list_processes)(void *card, unsigned *count,
			     struct nvml_process *processes);
static atomic_bool is_usable;
static atomic_bool is_settled;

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

bool
nvml_process_bytes(const char *uuid, uint64_t *bytes)
{
	void *card;
	if (!is_usable || find_card(uuid, &card) != 0)
		return false;
	unsigned count = PROCESS_LIMIT;
	struct nvml_process *processes = malloc(count * sizeof(*processes));
	if (!processes || list_processes(card, &count, processes) != 0)
		count = 0;

	bool is_found = false;
	for (unsigned i = 0; i < count && !is_found; i++) {
		is_found = processes[i].pid == (unsigned)getpid() &&
			   processes[i].used_bytes != ~0ull;
		*bytes = processes[i].used_bytes;
	}
	free(processes);
	return is_found;
}
