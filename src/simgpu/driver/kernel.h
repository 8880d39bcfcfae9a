/*
 * kernel.h: what a launch does when it runs. The test kernels of simgpu.h
 * compute. Any other is a stand-in, which only touches what its arguments
 * point at.
 */
#pragma once

#include "context.h"

/* A launch's arguments, as they were when it was made. It never changes. */
struct launch {
	unsigned references;
	const struct test_kernel *test; /* NULL for a stand-in. */
	char name[96];                  /* Cut short, for messages. */
	bool is_dependent; /* It may start before the one ahead ends. */
	size_t count;
	uint64_t words[]; /* All arguments, or a stand-in's device pointers. */
};

struct kernel;

/* Takes arguments as cuLaunchKernel does. The result has one reference. */
CUresult launch_new(const struct kernel *kernel, void **arguments, void **extra,
		    struct launch **made);

/* A launch that ends when a 32-bit word meets cuStreamWaitValue32's test. */
struct launch *launch_new_wait(uint64_t address, uint32_t value,
			       unsigned comparison);

void launch_release(struct launch *launch);

/* Faults the context if a stand-in points at memory that is not there. */
CUresult launch_check(const struct launch *launch, struct context *context);

/* False if it has not finished, and must be run again. */
bool launch_run(const struct launch *launch, struct context *context,
		uint64_t queued_id);
