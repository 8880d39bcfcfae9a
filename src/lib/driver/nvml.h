/* nvml.h: what NVIDIA's management library says that this process uses. */
#pragma once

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

/* Waits a bounded time for another thread's nvml_load(). */
void nvml_await(void);

/* False without NVML, or where it cannot name this process. */
bool nvml_process_bytes(const char *uuid, uint64_t *bytes);
