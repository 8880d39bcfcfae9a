/* holders.h: which library is making the current call. */
#pragma once

#include "common/thread.h"
#include "stats/counters.h"

enum framework {
	FRAMEWORK_PYTORCH,
	FRAMEWORK_TENSORFLOW,
	FRAMEWORK_JAX,
	FRAMEWORK_CUPY,
	FRAMEWORK_PADDLE,
	FRAMEWORK_COUNT,
	FRAMEWORK_NONE = FRAMEWORK_COUNT,
};

extern const char *const framework_names[FRAMEWORK_COUNT];

/* Finds the holder of this thread's caller. */
void holders_look_up(void);

static inline struct origin
holders_origin(enum route route)
{
	if (this_thread.known_caller != this_thread.caller)
		holders_look_up();
	return (struct origin){this_thread.holder, (uint8_t)route, CACHE_NONE};
}

/* File names, by holder. An entry is set before its number is given out. */
extern char holders_names[HOLDER_LIMIT][HOLDER_NAME_BYTES];

extern uint8_t holders_frameworks[HOLDER_LIMIT];

/* The framework that a holder allocates for, or FRAMEWORK_NONE. */
static inline enum framework
holders_framework(int holder)
{
	return holder == 0 ? FRAMEWORK_NONE : holders_frameworks[holder];
}

static inline enum framework
holders_framework_of_caller(void)
{
	return holders_framework(holders_origin(ROUTE_MALLOC).holder);
}
