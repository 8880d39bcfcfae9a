/*
 * runtime.h: the simulated CUDA runtime. Like NVIDIA's, it is a layer over
 * whichever libcuda.so.1 it finds.
 */
#pragma once

#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../client/table.h"
#include "../variadic.h"

/* What a call starts before its body runs. Each includes those above it. */
enum need {
	NEEDS_NOTHING,
	NEEDS_LIBRARY, /* libcuda.so.1 is loaded. */
	NEEDS_DRIVER,  /* cuInit has succeeded. */
	NEEDS_CONTEXT, /* A usable context is current. */
};

/* Set once cuInit has succeeded. */
extern atomic_bool runtime_has_driver __attribute__((visibility("hidden")));

/* The parts of runtime_start() that a running job does not repeat. */
int runtime_start_driver(enum need need);
int runtime_start_context(void);

static inline int
runtime_start(enum need need)
{
	if (need != NEEDS_NOTHING && !runtime_has_driver)
		TRY(runtime_start_driver(need));

	/* A context that the job made current by itself is used as it is. */
	int device;
	if (need == NEEDS_CONTEXT && table_get(false)->CtxGetDevice(&device))
		return runtime_start_context();
	return cudaSuccess;
}

void runtime_keep_error(cudaError_t error);

/* Keeps a failure as the thread's last error. */
static inline cudaError_t
runtime_finish(int result)
{
	if (result != cudaSuccess && result != cudaErrorNotReady)
		runtime_keep_error((cudaError_t)result);
	return (cudaError_t)result;
}

/* The runtime retains each primary context once, until the device is reset. */
int runtime_primary_context(int device, CUcontext *context);
int runtime_reset_device(int device);

int runtime_set_device(int device);
int runtime_get_device(int *device);

static inline CUdeviceptr
address_of(const void *pointer)
{
	return (uintptr_t)pointer;
}

/*
 * API(name, need, (type, parameter)...) { body } defines an export. The body
 * has the driver as `cu`, and returns an error of either kind. STREAM_API also
 * defines the per-thread-stream export, whose suffix it is given.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define EXPORTED __attribute__((visibility("default")))
#define TYPE_AND_NAME(type, name) type name
#define NAME_ONLY(type, name) name
#define PARAMETER(number, pair) TYPE_AND_NAME pair
#define ARGUMENT(number, pair) NAME_ONLY pair
#define QUOTE(text) #text

#define BODY(body, ...)                                                        \
	static int body(__attribute__((unused)) const struct driver *cu,       \
			EACH(PARAMETER, __VA_ARGS__))

#define WRAPPER(wrapper, symbol, body, need, per_thread, ...)                  \
	EXPORTED cudaError_t wrapper(EACH(PARAMETER, __VA_ARGS__)) __asm__(    \
		symbol);                                                       \
	cudaError_t wrapper(EACH(PARAMETER, __VA_ARGS__))                      \
	{                                                                      \
		int result = runtime_start(need);                              \
		if (!result)                                                   \
			result = body(table_get(per_thread),                   \
				      EACH(ARGUMENT, __VA_ARGS__));            \
		return runtime_finish(result);                                 \
	}

#define MATCHES_HEADER(wrapper, name)                                          \
	_Static_assert(__builtin_types_compatible_p(__typeof__(wrapper),       \
						    __typeof__(name)),         \
		       "the signature is the header's")

/* QUOTE sees the name after the header has added any version suffix to it. */
/* clang-format off */
#define API(name, need, ...) \
	BODY(body_##name, __VA_ARGS__); \
	WRAPPER(export_##name, QUOTE(name), body_##name, need, false, __VA_ARGS__) \
	MATCHES_HEADER(export_##name, name); \
	BODY(body_##name, __VA_ARGS__)

#define STREAM_API(name, suffix, need, ...) \
	BODY(body_##name, __VA_ARGS__); \
	WRAPPER(export_##name, QUOTE(name), body_##name, need, false, __VA_ARGS__) \
	WRAPPER(export_##name##suffix, QUOTE(name) #suffix, body_##name, need, true, __VA_ARGS__) \
	MATCHES_HEADER(export_##name, name); \
	BODY(body_##name, __VA_ARGS__)
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */
