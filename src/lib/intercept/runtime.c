/*
 * The runtime's exports. They go on to the job's own runtime, which keeps its
 * lazy start-up and its last error, and which comes back through the driver
 * hooks. So there is one allocation path.
 */
#include <driver_types.h>

#include "base/elf.h"
#include "common/gate_bypass.h"
#include "device/setup.h"
#include "device/supply.h"
#include "intercept/hooks.h"
#include "process/background.h"
#include "process/lifecycle.h"
#include "routes/bypass.h"

enum runtime_kind {
	RUNTIME_any, /* For a reference that names no version. */
	RUNTIME_v11,
	RUNTIME_v12,
	RUNTIME_v13,
};

/* The function behind one export. */
struct target {
	enum runtime_kind kind;
	const char *name;
	void *_Atomic pinned;
	/* Until then it may be unloaded, so it is good for one generation. */
	void *_Atomic found;
	_Atomic uint64_t generation;
};

static void *
find(enum runtime_kind kind, const char *name)
{
	static const char *const versions[] = {NULL, "libcudart.so.11.0",
					       "libcudart.so.12",
					       "libcudart.so.13"};
	return elf_versioned_symbol_after((void *)find, name, versions[kind]);
}

static void *
resolve_slowly(struct target *target)
{
	uint64_t generation = elf_generation();
	if (target->generation != generation) {
		target->found = find(target->kind, target->name);
		target->generation = generation;
	}
	void *function = target->found;
	if (function && elf_pin(function))
		target->pinned = function;
	return function;
}

static inline void *
resolve(struct target *target)
{
	void *function = target->pinned;
	return function ? function : resolve_slowly(target);
}

static inline cudaError_t
pass_on(struct target *target, uintptr_t a, uintptr_t b, uintptr_t c,
	uintptr_t d)
{
	cudaError_t (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t) =
		resolve(target);
	return function ? function(a, b, c, d)
			: cudaErrorSharedObjectSymbolNotFound;
}

static cudaError_t
pass_on_watched(struct target *target, uintptr_t a, uintptr_t b)
{
	if (process_state == PROCESS_NEW)
		config_load();
	this_thread.was_served = false;
	return pass_on(target, a, b, 0, 0);
}

/* The device of a call that has succeeded without reaching a hook. */
static struct device *
bypassed_device(enum runtime_kind kind, size_t *free_bytes)
{
	if (this_thread.was_served || process_state == PROCESS_PASSIVE)
		return NULL;
	gate_bypass_note(BYPASS_RUNTIME, NULL);
	process_activate();
	background_start();
	WARN_ONCE(
		"the CUDA runtime reached the driver unseen; its cudaMalloc is counted and capped, but not pooled");

	cudaError_t (*get_device)(int *) = find(kind, "cudaGetDevice");
	cudaError_t (*get_info)(size_t *, size_t *) =
		find(kind, "cudaMemGetInfo");
	int ordinal = 0;
	size_t total_bytes;
	struct device *device = NULL;
	if (get_device)
		get_device(&ordinal);
	if (get_info && get_info(free_bytes, &total_bytes) == cudaSuccess &&
	    (!driver_is_loaded() ||
	     device_get(ordinal, &device) != CUDA_SUCCESS))
		device_get_without_driver(ordinal, total_bytes, &device);
	return device;
}

static cudaError_t
call_malloc(struct target *target, uintptr_t output, uintptr_t size_bytes, ...)
{
	cudaError_t error = pass_on_watched(target, output, size_bytes);
	if (error != cudaSuccess || size_bytes == 0)
		return error;

	void **address = (void **)output;
	size_t free_bytes;
	struct device *device = bypassed_device(target->kind, &free_bytes);
	if (!device ||
	    bypass_charge(device, (uintptr_t)*address, size_bytes, free_bytes))
		return cudaSuccess;
	cudaError_t (*free_block)(void *) = find(target->kind, "cudaFree");
	if (free_block)
		free_block(*address);
	*address = NULL;
	return cudaErrorMemoryAllocation;
}

static cudaError_t
call_free(struct target *target, uintptr_t address, ...)
{
	struct unpooled_block *record = bypass_take(address);
	cudaError_t error = pass_on_watched(target, address, 0);
	unpooled_finish_free(
		record,
		error == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN, NULL);
	return error;
}

static cudaError_t
call_info(struct target *target, uintptr_t free_output, uintptr_t total_output,
	  ...)
{
	cudaError_t error = pass_on_watched(target, free_output, total_output);
	size_t card_free_bytes;
	struct device *device =
		error == cudaSuccess
			? bypassed_device(target->kind, &card_free_bytes)
			: NULL;
	if (device)
		supply_adjust_memory_info(device, (size_t *)free_output,
					  (size_t *)total_output);
	return error;
}

#define ARGUMENTS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d

/* entry.S exports these. */
#define DEFINE_EXPORT(major, function, handler)                                \
	cudaError_t runtime_##major##_##function(ARGUMENTS);                   \
	cudaError_t runtime_##major##_##function(ARGUMENTS)                    \
	{                                                                      \
		static struct target target = {.kind = RUNTIME_##major,        \
					       .name = #function};             \
		NOTE_CALLER();                                                 \
		return handler(&target, a, b, c, d);                           \
	}

#define RUNTIME(name, handler)                                                 \
	DEFINE_EXPORT(any, name, handler)                                      \
	DEFINE_EXPORT(v11, name, handler)                                      \
	DEFINE_EXPORT(v12, name, handler)                                      \
	DEFINE_EXPORT(v13, name, handler)
#include "intercept/runtime.def"
