/*
 * support.h: the driver reads its settings once, and its faults stick, so each
 * test runs in a child of a process that never calls it.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

#include <cmocka.h>

#include "simgpu/simgpu.h"

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define PAGE (2 * MIB)

#define OK(call) assert_int_equal(call, 0)
#define FAILS(call, error) assert_int_equal(call, CUDA_ERROR_##error)
#define ISOLATED(body)                                                         \
	{                                                                      \
#body, run_isolated, NULL, NULL, (void *)(body)                \
	}

void run_isolated(void **body);

/* Runs `body` in a child, and then checks that it succeeded. */
pid_t spawn(void (*body)(void));
void join(pid_t child);

/* Sets the cards, starts the driver and enters device 0. */
CUcontext start(const char *cards);

/* Retains a device's primary context and makes it current. */
CUcontext enter(int device);

/* These make a context on device 0, which becomes current. */
CUresult create_context(CUcontext *context);
CUcontext new_context(void);

CUdeviceptr allocate(size_t size);
CUstream new_stream(unsigned flags, enum simgpu_pace pace);
CUevent record(CUstream stream);

/* Loads a module, and gives its function of that name. */
CUfunction kernel(const char *name);
CUresult launch(CUfunction function, CUstream stream, uint64_t first,
		uint64_t second, uint64_t third);

/* Reads a byte by the legacy stream. */
int peek(CUdeviceptr address);

CUmemAllocationProp properties_for(int device);
CUmemGenericAllocationHandle create(size_t size);
CUdeviceptr reserve(size_t size);
CUresult grant(CUdeviceptr address, size_t size, int device,
	       CUmemAccess_flags flags);

/* Maps a handle, and gives device 0 full access. */
void map(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle handle);

/* Stderr is diverted from the first call until the second. */
void watch_stderr(void);
void assert_stderr_has(const char *text);
