/* nvml.h: what NVIDIA's management library says that this process uses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NVML_SONAME "libnvidia-ml.so.1"

/* Loads and starts it, if it is there. This erases the thread's dlerror(). */
void nvml_load(void);

/* Waits a bounded time for another thread's nvml_load(). */
void nvml_await(void);

/* False without NVML, or where it cannot name this process. */
bool nvml_process_bytes(const char *uuid, uint64_t *bytes);
