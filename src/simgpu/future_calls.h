/*
 * future_calls.h: calls that no driver has, and that vrampool has never heard
 * of. The simulated driver exports them, and gives them by cuGetProcAddress.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* They give a CUresult. This header leaves cuda.h's names free. */

/* Calls `first`, unless it is NULL, and then copies from the device. */
int cuFutureRead(void *to, uint64_t from, size_t size_bytes,
		 void (*first)(void));

/* Each of these stores its other arguments in `echo`, in order. */
int cuFutureWords(uint64_t *echo, uint64_t, uint64_t, uint64_t, uint64_t,
		  uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
		  uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
int cuFutureFloats(double *echo, float, double, float, double, float, double,
		   float, double, float, double);

struct future_block {
	uint64_t words[8];
};

int cuFutureBlocks(struct future_block *echo, struct future_block,
		   struct future_block);

/* The result's address is a hidden argument, which aarch64 passes in x8. */
struct future_block cuFutureResult(uint64_t first_word);

#pragma GCC visibility pop
