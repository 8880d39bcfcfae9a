/* nvml.h: what NVIDIA's management library says that this process uses. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define NVML_SONAME "libnvidia-ml.so.1"

#define NVML_NO_LIBRARY 12

/* NVML's header is no part of the runtime's. A test compares these with it. */
struct nvml_process {
	unsigned pid;
	unsigned long long used_bytes; /* All ones where it is not known. */
	unsigned gpu_instance;
	unsigned compute_instance;
};

struct nvml_memory {
	unsigned long long total_bytes;
	unsigned long long free_bytes;
	unsigned long long used_bytes;
};

struct nvml_memory_v2 {
	unsigned version;
	unsigned long long total_bytes;
	unsigned long long reserved_bytes;
	unsigned long long free_bytes;
	unsigned long long used_bytes;
};

/* Loads and starts it, if it is there. This erases the thread's dlerror(). */
void nvml_load(void);

/* Whether a thread has been started that will call nvml_load(). */
extern atomic_bool nvml_is_expected;

/* Waits a bounded time for another thread's nvml_load(). */
void nvml_await(void);

#define NVML_ROW_LIMIT 16

/*
 * What NVML shows under this process's id. Its ids may be those of another PID
 * namespace, so any of these may be another process's. Unknown sizes are left
 * out.
 */
struct nvml_rows {
	int count;
	uint64_t used_bytes[NVML_ROW_LIMIT];
};

/* `uuid` is as driver_uuid() gives it. False if there is no row. */
bool nvml_read_rows(const char *uuid, struct nvml_rows *rows);

/*
 * Counts the other processes that it gives, largest first. It gives none if
 * NVML's ids may be those of another namespace than this process's.
 */
int nvml_largest_others(const char *uuid, struct nvml_process *largest,
			int limit);

/* Whether this process is in the host's PID namespace, where ids are unique. */
bool nvml_has_host_pid(void);

/* Turns NVML's name for a card or a MIG instance into driver_uuid()'s. */
void nvml_rename_card(char *uuid);
