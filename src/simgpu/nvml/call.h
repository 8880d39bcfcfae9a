/*
 * call.h: what the calls of the simulated NVML share. They are written without
 * nvml.h, which a build may lack, and the tests call them through it.
 */
#pragma once

#include <stdint.h>

#include "../simgpu.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#define EXPORTED __attribute__((visibility("default")))

#define TRY(call)                                                              \
	do {                                                                   \
		int tried = (call);                                            \
		if (tried)                                                     \
			return tried;                                          \
	} while (0)

enum status {
	SUCCESS = 0,
	UNINITIALIZED = 1,
	INVALID_ARGUMENT = 2,
	NOT_SUPPORTED = 3,
	NOT_FOUND = 6,
	INSUFFICIENT_SIZE = 7,
	DRIVER_NOT_LOADED = 9,
	VERSION_MISMATCH = 25,
};

/* Fails before nvmlInit, and for an `answer` that is NULL. */
int call_check(const void *answer);

/* The same for a card's handle, which is its number plus one. */
int call_check_card(uintptr_t handle);

/* These make the checks first. */
int call_check_query(uintptr_t handle, const void *answer);
int call_read_card(uintptr_t handle, const void *answer,
		   struct simgpu_card *card);
int call_give_text(char *answer, unsigned capacity, const char *text);
