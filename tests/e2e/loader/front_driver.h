/* front_driver.h: how a job calls any function of retried.def. */
#pragma once

#include <cuda.h>
#include <stdint.h>

/*
 * With this as its first argument, the function checks that the others count up
 * from 1, and runs out of memory if the card is full.
 */
#define FRONT_PROBE 0x5eed

typedef CUresult front_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t,
				uintptr_t, uintptr_t, uintptr_t, uintptr_t,
				uintptr_t, uintptr_t, uintptr_t);
