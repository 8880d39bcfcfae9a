/*
 * cudaMalloc, cudaFree and cudaMemGetInfo. They go on to the job's own runtime,
 * which keeps its lazy start-up and its last error, and which comes back
 * through the driver hooks. So there is one allocation path.
 */
#include <driver_types.h>

#include "base/loaded.h"
#include "core/bypass.h"
#include "idle/idle.h"
#include "intercept/hooks.h"

enum runtime_kind {
	RUNTIME_any, /* For a reference that names no version. */
	RUNTIME_11,
	RUNTIME_12,
	RUNTIME_13,
	RUNTIME_COUNT,
};

struct runtime {
	uint64_t generation;
	cudaError_t (*malloc)(void **address, size_t size_bytes);
	cudaError_t (*free)(void *address);
	cudaError_t (*info)(size_t *free_bytes, size_t *total_bytes);
	cudaError_t (*device)(int *ordinal);
};

static size_t startup_library_count = SIZE_MAX;

__attribute__((constructor)) static void
count_startup_libraries(void)
{
	startup_library_count = loaded_count();
}

static void *
find(enum runtime_kind kind, const char *name)
{
	static const char *const versions[] = {NULL, "libcudart.so.11.0",
					       "libcudart.so.12",
					       "libcudart.so.13"};
	return loaded_versioned_symbol_after(&startup_library_count, name,
					     versions[kind],
					     startup_library_count);
}

/* A runtime can be unloaded, so what a thread has found is checked each time.
 */
static struct runtime
runtime_of(enum runtime_kind kind)
{
	static _Thread_local struct runtime found[RUNTIME_COUNT]
		__attribute__((tls_model("initial-exec")));
	/* After a fork the loader's lock may have no owner left. */
	struct runtime *runtime = &found[kind];
	if (process_state == PROCESS_PASSIVE && !settings.disable &&
	    runtime->generation)
		return *runtime;

	uint64_t generation = loaded_generation();
	if (runtime->generation != generation)
		*runtime = (struct runtime){
			generation, find(kind, "cudaMalloc"),
			find(kind, "cudaFree"), find(kind, "cudaMemGetInfo"),
			find(kind, "cudaGetDevice")};
	return *runtime;
}

static void
before_call(void)
{
	if (process_state == PROCESS_NEW)
		process_configure();
	hook_was_reached = false;
}

/* The device of a call that has succeeded without reaching a hook. */
static struct device *
bypassed_device(const struct runtime *runtime, size_t *free_bytes)
{
	if (hook_was_reached || process_state == PROCESS_PASSIVE)
		return NULL;
	process_activate();
	idle_start();
	WARN_ONCE(
		"the CUDA runtime reached the driver unseen; its cudaMalloc is counted and capped, but not pooled");

	int ordinal = 0;
	size_t total_bytes;
	struct device *device = NULL;
	if (runtime->device)
		runtime->device(&ordinal);
	if (runtime->info &&
	    runtime->info(free_bytes, &total_bytes) == cudaSuccess &&
	    (!driver_is_loaded() ||
	     device_get(ordinal, &device) != CUDA_SUCCESS))
		device_get_without_driver(ordinal, total_bytes, &device);
	return device;
}

static cudaError_t
call_malloc(enum runtime_kind kind, void **address, size_t size_bytes)
{
	struct runtime runtime = runtime_of(kind);
	if (!runtime.malloc)
		return cudaErrorSharedObjectSymbolNotFound;
	before_call();
	cudaError_t error = runtime.malloc(address, size_bytes);
	if (error != cudaSuccess || size_bytes == 0)
		return error;

	size_t free_bytes;
	struct device *device = bypassed_device(&runtime, &free_bytes);
	if (!device ||
	    bypass_charge(device, (uintptr_t)*address, size_bytes, free_bytes))
		return cudaSuccess;
	runtime.free(*address);
	*address = NULL;
	return cudaErrorMemoryAllocation;
}

static cudaError_t
call_free(enum runtime_kind kind, void *address)
{
	struct runtime runtime = runtime_of(kind);
	if (!runtime.free)
		return cudaErrorSharedObjectSymbolNotFound;
	before_call();
	struct outside *record = bypass_take((uintptr_t)address);
	cudaError_t error = runtime.free(address);
	outside_finish_free(
		record,
		error == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN, NULL);
	return error;
}

static cudaError_t
call_info(enum runtime_kind kind, size_t *free_bytes, size_t *total_bytes)
{
	struct runtime runtime = runtime_of(kind);
	if (!runtime.info)
		return cudaErrorSharedObjectSymbolNotFound;
	before_call();
	cudaError_t error = runtime.info(free_bytes, total_bytes);

	size_t card_free_bytes;
	struct device *device =
		error == cudaSuccess
			? bypassed_device(&runtime, &card_free_bytes)
			: NULL;
	if (device)
		device_adjust_memory_info(device, free_bytes, total_bytes);
	return error;
}

/* entry.S exports these. */
#define DEFINE_RUNTIME(label)                                                  \
	cudaError_t runtime_malloc_##label(void **address, size_t size_bytes); \
	cudaError_t runtime_free_##label(void *address);                       \
	cudaError_t runtime_info_##label(size_t *free_bytes,                   \
					 size_t *total_bytes);                 \
	cudaError_t runtime_malloc_##label(void **address, size_t size_bytes)  \
	{                                                                      \
		return call_malloc(RUNTIME_##label, address, size_bytes);      \
	}                                                                      \
	cudaError_t runtime_free_##label(void *address)                        \
	{                                                                      \
		return call_free(RUNTIME_##label, address);                    \
	}                                                                      \
	cudaError_t runtime_info_##label(size_t *free_bytes,                   \
					 size_t *total_bytes)                  \
	{                                                                      \
		return call_info(RUNTIME_##label, free_bytes, total_bytes);    \
	}

DEFINE_RUNTIME(any)
DEFINE_RUNTIME(11)
DEFINE_RUNTIME(12)
DEFINE_RUNTIME(13)
